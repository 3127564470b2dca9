package store

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"starcast/federation/source/files/filetest"
	"starcast/internal/sqlerr"
)

func TestInstanceMetadataIsAskedOnlyIfTurnedOn(t *testing.T) {
	var asked atomic.Bool
	metadata := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked.Store(true)
		http.NotFound(w, r)
	}))
	defer metadata.Close()
	filetest.SetEnvironment(t)
	t.Setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", metadata.URL)
	for _, name := range []string{"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_EC2_METADATA_DISABLED"} {
		t.Setenv(name, "")
	}
	s3 := filetest.StartS3(t)
	s3.Put(t, "a.csv", []byte("a"))
	list := func(parameters string) error {
		files := New(s3.URL("a.csv") + parameters)
		defer files.Close()
		_, err := files.List(t.Context())
		return err
	}
	if err := list("&anonymous=true"); err != nil {
		t.Error(err)
	}
	if err := list("&regoin=x"); !sqlerr.Is(err, sqlerr.ConfigFileError) || !strings.Contains(err.Error(), "regoin") {
		t.Errorf("a misspelt parameter gave %v", err)
	}
	if err := list(""); !sqlerr.Is(err, sqlerr.InvalidAuthorization) || asked.Load() {
		t.Errorf("without credentials got %v, and asked is %t", err, asked.Load())
	}
	if err := list("&instance_metadata=true"); err == nil || !asked.Load() {
		t.Errorf("with instance_metadata got %v, and asked is %t", err, asked.Load())
	}
}
