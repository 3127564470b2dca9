package activity

import (
	"crypto/tls"
	"net"
	"strings"
	"sync"
	"time"

	"starcast/wire"
)

// maxQueryText is how many bytes of a statement are shown, as in PostgreSQL.
const maxQueryText = 1023

// Row describes a session, under the column names of pg_stat_activity and
// pg_stat_ssl. A field that is left out is NULL there.
type Row struct {
	PID             int32  `json:"pid"`
	User            string `json:"usename"`
	ApplicationName string `json:"application_name"`
	Query           string `json:"query"`
	Private
}

// Private is what only the session's own user and admins see.
type Private struct {
	BackendType   string    `json:"backend_type,omitzero"`
	ClientAddress string    `json:"client_addr,omitzero"`
	ClientPort    int       `json:"client_port,omitzero"`
	Connected     time.Time `json:"backend_start,omitzero"`
	XactStart     time.Time `json:"xact_start,omitzero"`
	QueryStart    time.Time `json:"query_start,omitzero"`
	StateChange   time.Time `json:"state_change,omitzero"`
	State         string    `json:"state,omitzero"`
	WaitEventType string    `json:"wait_event_type,omitzero"`
	WaitEvent     string    `json:"wait_event,omitzero"`
	TLS           *bool     `json:"ssl,omitzero"`
	TLSVersion    string    `json:"version,omitzero"`
	Cipher        string    `json:"cipher,omitzero"`
}

// idleStates names the transaction statuses of ReadyForQuery.
var idleStates = map[byte]string{'I': "idle", 'T': "idle in transaction", 'E': "idle in transaction (aborted)"}

const active = "active"

// Entry is a session's place in the registry.
type Entry struct {
	registry *Registry
	client   *wire.Client
	cancel   func()
	removed  chan struct{}

	mu  sync.Mutex
	row Row
}

// Add lists a session of this peer, whose statement cancel stops.
func (r *Registry) Add(pid uint32, client *wire.Client, cancel func()) *Entry {
	e := &Entry{registry: r, client: client, cancel: cancel, removed: make(chan struct{})}
	encryption := client.TLS()
	e.row = Row{PID: int32(pid), User: client.User, Private: Private{
		BackendType: "client backend", Connected: time.Now(), TLS: new(encryption != nil),
	}}
	if address, ok := client.Address().(*net.TCPAddr); ok {
		e.row.ClientAddress, e.row.ClientPort = address.IP.String(), address.Port
	}
	if encryption != nil {
		e.row.TLSVersion = strings.Replace(tls.VersionName(encryption.Version), " ", "v", 1)
		e.row.Cipher = tls.CipherSuiteName(encryption.CipherSuite)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.entries[e] = struct{}{}
	return e
}

// Remove says that the session has ended.
func (e *Entry) Remove() {
	e.registry.mu.Lock()
	defer e.registry.mu.Unlock()
	delete(e.registry.entries, e)
	close(e.removed)
}

// Working says that the session has turned to a statement.
func (e *Entry) Working(text string) {
	now := time.Now()
	e.mu.Lock()
	defer e.mu.Unlock()
	row := &e.row
	row.Query = strings.Clone(strings.ToValidUTF8(text[:min(len(text), maxQueryText)], ""))
	row.State, row.QueryStart, row.StateChange, row.WaitEventType, row.WaitEvent = active, now, now, "", ""
	if row.XactStart.IsZero() {
		row.XactStart = now
	}
}

// Idle says that the session waits for its client, with the given status.
func (e *Entry) Idle(status byte, applicationName string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	row := &e.row
	row.State, row.StateChange, row.WaitEventType, row.WaitEvent = idleStates[status], time.Now(), "Client", "ClientRead"
	if row.ApplicationName = applicationName; status != 'T' {
		row.XactStart = time.Time{}
	}
}

func (e *Entry) describe() Row {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.row
}
