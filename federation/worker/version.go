package worker

import (
	"context"
	"encoding/json"

	"starcast/federation/cache"
)

const versionMethod = "version"

type versionRequest struct {
	Statement string
	Read      Read
}

// Version identifies the contents of a table in a statement's snapshot, which the
// given peer holds. It is empty if there is no such proof.
func (w *Worker) Version(ctx context.Context, peer, statement string, read Read) (version string, err error) {
	request, err := json.Marshal(versionRequest{statement, read})
	if err != nil {
		return "", err
	}
	err = w.Node.Call(ctx, peer, versionMethod, request, func(message []byte) error {
		version = string(message)
		return nil
	})
	return version, err
}

func (w *Worker) serveVersion(ctx context.Context, encoded []byte, send func([]byte) error) error {
	var request versionRequest
	if err := json.Unmarshal(encoded, &request); err != nil {
		return err
	}
	s, leave, err := w.join(request.Statement)
	if err != nil {
		return err
	}
	defer leave()
	table, err := (&run{Worker: w, statement: s}).table(ctx, request.Read.TableRef)
	if err != nil {
		return err
	}
	shard := request.Read.Shard
	held, leaveSnapshot := w.enterSnapshot(snapshotKey{s.scope, table.Source.Shards[shard].Database()}, nil)
	if held == nil {
		return w.leaseLost()
	}
	defer leaveSnapshot()
	opened, err := held.open(ctx)
	if err != nil {
		return err
	}
	return send([]byte(w.Cache.Version(ctx, cache.Part{Table: table, Shard: shard}, opened)))
}
