// Package filetest gives tests Parquet files, and an S3 server on loopback.
package filetest

import (
	"bytes"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"

	"starcast/federation/source/files/tabular"
	"starcast/internal/codec"
	"starcast/internal/sqltype"
	"starcast/internal/vector"
)

// Null stands for NULL in rows.
const Null = array.NullValueStr

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Field returns a column that may be NULL.
func Field(name string, t arrow.DataType) arrow.Field {
	return arrow.Field{Name: name, Type: t, Nullable: true}
}

// Parquet returns a file of rows whose values are spelled as Arrow reads them.
func Parquet(t testing.TB, fields []arrow.Field, rows [][]string, properties ...parquet.WriterProperty) []byte {
	t.Helper()
	builder := array.NewRecordBuilder(memory.DefaultAllocator, arrow.NewSchema(fields, nil))
	for _, row := range rows {
		for i, value := range row {
			check(t, builder.Field(i).AppendValueFromString(value))
		}
	}
	var file bytes.Buffer
	w, err := pqarrow.NewFileWriter(builder.Schema(), &file, parquet.NewWriterProperties(properties...), pqarrow.DefaultWriterProps())
	check(t, err)
	check(t, w.Write(builder.NewRecordBatch()))
	check(t, w.Close())
	return file.Bytes()
}

// Write puts a file in place in one step, and makes the folders above it.
func Write(t testing.TB, path string, contents []byte) {
	t.Helper()
	unfinished := filepath.Join(filepath.Dir(path), ".unfinished")
	check(t, os.MkdirAll(filepath.Dir(path), 0o750))
	check(t, os.WriteFile(unfinished, contents, 0o600))
	check(t, os.Rename(unfinished, path))
}

// Input returns contents as an open file.
func Input(name string, contents []byte) tabular.Input {
	return tabular.Input{ReaderAt: bytes.NewReader(contents), Name: name, Size: int64(len(contents))}
}

// Lines returns the rows of a batch, with bars between the values.
func Lines(types []sqltype.Type, b *vector.Batch) []string {
	lines, values := make([]string, b.Rows), make([]string, len(types))
	for row := range lines {
		for i, v := range b.Columns {
			if values[i] = Null; !v.IsNull(row) {
				values[i], _ = codec.Text(types[i], codec.Binary(nil, v, types[i], row))
			}
		}
		lines[row] = strings.Join(values, "|")
	}
	return lines
}

// ReadAll returns the Lines of all columns of a table's only file.
func ReadAll(table *tabular.Table, in tabular.Input) (lines []string, err error) {
	columns, types := make([]int, len(table.Columns)), make([]sqltype.Type, len(table.Columns))
	for i, column := range table.Columns {
		columns[i], types[i] = i, column.Type
	}
	for part := range table.Files[0].Parts() {
		err := table.Files[0].Read(in, part, columns, func(b *vector.Batch) error {
			lines = append(lines, Lines(types, b)...)
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return lines, nil
}

// Environment has the NAME=value pairs under which the AWS SDK uses fixed
// credentials, and looks for no others.
var Environment = []string{
	"AWS_ACCESS_KEY_ID=tester", "AWS_SECRET_ACCESS_KEY=not-a-secret", "AWS_SESSION_TOKEN=", "AWS_PROFILE=", "AWS_EC2_METADATA_DISABLED=true",
	"AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
	"AWS_CONTAINER_CREDENTIALS_RELATIVE_URI=", "AWS_CONTAINER_CREDENTIALS_FULL_URI=", "AWS_WEB_IDENTITY_TOKEN_FILE=",
}

// SetEnvironment applies Environment to this process for as long as the test runs.
func SetEnvironment(t testing.TB) {
	for _, pair := range Environment {
		name, value, _ := strings.Cut(pair, "=")
		t.Setenv(name, value)
	}
}

// S3 is a server with one bucket.
type S3 struct {
	backend *s3mem.Backend
	server  *httptest.Server
}

const bucket = "lake"

// StartS3 starts a server that lasts as long as the test.
func StartS3(t testing.TB) *S3 {
	s := &S3{backend: s3mem.New()}
	check(t, s.backend.CreateBucket(bucket))
	s.server = httptest.NewServer(gofakes3.New(s.backend).Server())
	t.Cleanup(s.server.Close)
	return s
}

// Put makes or replaces an object.
func (s *S3) Put(t testing.TB, key string, contents []byte) {
	t.Helper()
	_, err := s.backend.PutObject(bucket, key, map[string]string{}, bytes.NewReader(contents), int64(len(contents)), nil)
	check(t, err)
}

// URL returns the path of the objects that match a pattern.
func (s *S3) URL(pattern string) string {
	return "s3://" + bucket + "/" + pattern + "?endpoint=" + s.server.URL
}
