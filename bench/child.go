package main

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"

	"starcast/internal/dataset"
	"starcast/internal/testbed"
)

// Where the optional engines are, under -engine-dir.
const (
	chdbFolder  = "node_modules/chdb"
	sparkFolder = "spark"
)

// jdbcDriver is where Debian's libpostgresql-jdbc-java puts the driver.
const jdbcDriver = "/usr/share/java/postgresql.jar"

var (
	//go:embed clickhouse.js
	clickHouseProgram string
	//go:embed spark.py
	sparkProgram string
)

func openClickHouse(ctx context.Context, b *bed) (*instance, error) {
	chdb, err := filepath.Abs(filepath.Join(b.engineDir, chdbFolder))
	if err != nil {
		return nil, err
	}
	return b.openChild(ctx, nil, "node", "-e", clickHouseProgram, chdb)
}

func openSpark(ctx context.Context, b *bed) (*instance, error) {
	prefix, err := filepath.Abs(filepath.Join(b.engineDir, sparkFolder))
	if err != nil {
		return nil, err
	}
	python := filepath.Join(prefix, "bin", "python")
	env := []string{"JAVA_HOME=" + filepath.Join(prefix, "lib", "jvm"), "PYSPARK_PYTHON=" + python, "SPARK_LOCAL_IP=127.0.0.1", "TZ=UTC"}
	return b.openChild(ctx, env, python, "-c", sparkProgram, jdbcDriver)
}

// slice is a view, in an upstream's schema slices, of some of a table's rows.
type slice struct {
	login
	View string `json:"view"`
	// Columns declares the columns, which a view cannot say are never NULL.
	Columns string `json:"columns"`
}

// slice makes views that divide a table among the cores by ranges of pages, so
// that an engine which reads them at once makes a partitioned read.
func (b *bed) slice(ctx context.Context, table *dataset.Table) (all []slice, err error) {
	count := 1
	if table.ShardKey != "" {
		count = (runtime.NumCPU() + b.Shards - 1) / b.Shards
	}
	var columns []string
	for _, column := range table.Columns {
		columns = append(columns, column.Name+" "+column.SQL)
	}
	for _, database := range b.holders(table) {
		l, err := loginOf(database)
		if err != nil {
			return nil, err
		}
		rows, err := database.Query(ctx, fmt.Sprintf("SELECT pg_relation_size(%s) / current_setting('block_size')::int", quote(table.Name)))
		if err != nil {
			return nil, err
		}
		pages, err := strconv.Atoi(rows[0][0])
		if err != nil {
			return nil, err
		}
		script := "CREATE SCHEMA IF NOT EXISTS slices;"
		for i := range count {
			view := fmt.Sprintf("%s_%d", table.Name, i)
			script += fmt.Sprintf("CREATE OR REPLACE VIEW slices.%s AS SELECT %s FROM public.%s WHERE true", view, unpadded(table), table.Name)
			if i > 0 {
				script += fmt.Sprintf(" AND ctid >= '(%d,0)'", pages*i/count)
			}
			if i < count-1 {
				script += fmt.Sprintf(" AND ctid < '(%d,0)'", pages*(i+1)/count)
			}
			script += ";"
			all = append(all, slice{l, view, strings.Join(columns, ", ")})
		}
		if err := database.Exec(ctx, script); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// openChild returns an engine that is a program. Each line of its input is a
// JSON request: first the slices of each table, and then the text of a query.
// It answers each with a line that is a reply, and exits when its input ends.
func (b *bed) openChild(ctx context.Context, env []string, program string, args ...string) (*instance, error) {
	tables := map[string][]slice{}
	for _, table := range b.tables {
		var err error
		if tables[table.Name], err = b.slice(ctx, table); err != nil {
			return nil, err
		}
	}
	return &instance{connect: func(ctx context.Context) (client, error) {
		c := &child{cmd: exec.Command(program, args...)}
		if err := c.start(env); err != nil {
			return nil, err
		}
		if _, err := c.exchange(ctx, tables); err != nil {
			c.close()
			return nil, fmt.Errorf("%s did not start: %w\n%s", program, err, &c.log)
		}
		return c, nil
	}}, nil
}

type reply struct {
	Rows  [][]string `json:"rows"`
	Error string     `json:"error"`
}

type child struct {
	cmd     *exec.Cmd
	folder  *testbed.Folder
	input   io.Writer
	replies *json.Decoder
	log     strings.Builder // to be read only after close
}

func (c *child) start(env []string) (err error) {
	if c.folder, err = testbed.NewFolder(); err != nil {
		return err
	}
	c.cmd.Dir, c.cmd.Stderr = c.folder.Path, &c.log
	c.cmd.Env = append(append(os.Environ(), "TMPDIR="+c.folder.Path), env...)
	c.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	input, inputErr := c.cmd.StdinPipe()
	output, outputErr := c.cmd.StdoutPipe()
	if err = errors.Join(inputErr, outputErr); err == nil {
		err = c.cmd.Start()
	}
	if err != nil {
		return errors.Join(err, c.folder.Remove())
	}
	c.input, c.replies = input, json.NewDecoder(output)
	return nil
}

// kill ends the program with its own children, such as Spark's JVM.
func (c *child) kill() { _ = syscall.Kill(-c.cmd.Process.Pid, syscall.SIGKILL) }

func (c *child) exchange(ctx context.Context, request any) ([][]string, error) {
	defer context.AfterFunc(ctx, c.kill)()
	if err := json.NewEncoder(c.input).Encode(request); err != nil {
		return nil, err
	}
	var r reply
	if err := c.replies.Decode(&r); err != nil {
		return nil, err
	}
	if r.Error != "" {
		return nil, errors.New(r.Error)
	}
	return r.Rows, nil
}

func (c *child) query(ctx context.Context, sql string) ([][]string, error) {
	return c.exchange(ctx, sql)
}

func (c *child) close() {
	c.kill()
	_ = c.cmd.Wait() // it reports the signal
	if err := c.folder.Remove(); err != nil {
		progress("%v", err)
	}
}
