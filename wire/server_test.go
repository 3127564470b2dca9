package wire

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/xdg-go/scram"
	"go.uber.org/goleak"

	"starcast/internal/sqlerr"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// script is a Handler whose sessions obey one-word statements.
type script struct {
	pids    atomic.Uint32
	waiting chan struct{} // a session has begun to wait
	closed  chan struct{}
}

type scripted struct {
	*script
	client   *Client
	pid      uint32
	status   byte
	canceled chan struct{}
}

func (s *script) Open(_ context.Context, client *Client) (Session, error) {
	return &scripted{s, client, s.pids.Add(1), 'I', make(chan struct{}, 1)}, nil
}

func (s *scripted) PID() uint32                        { return s.pid }
func (s *scripted) Sync(context.Context) (byte, error) { return s.status, nil }
func (s *scripted) Cancel()                            { s.canceled <- struct{}{} }
func (s *scripted) Close()                             { s.closed <- struct{}{} }

func (s *scripted) Handle(ctx context.Context, message pgproto3.FrontendMessage) error {
	var word string
	switch m := message.(type) {
	case *pgproto3.Query:
		word = m.String
	case *pgproto3.Parse:
		word = m.Query
	}
	switch word {
	case "fail":
		return sqlerr.New(sqlerr.DivisionByZero, "zero\x00byte")
	case "panic":
		panic("scripted")
	case "begin":
		s.status = 'T'
	case "commit":
		s.status = 'I'
	case "wait":
		s.waiting <- struct{}{}
		select {
		case <-s.canceled:
		case <-ctx.Done():
		}
		return context.Canceled
	case "copy":
		s.client.Send(&pgproto3.CopyInResponse{})
		for word = ""; ; {
			data, err := s.client.CopyIn(ctx)
			if errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				return err
			}
			word += string(data)
		}
	}
	s.client.Send(&pgproto3.CommandComplete{CommandTag: []byte(word)})
	return nil
}

type fixture struct {
	*Server
	*script
	address string
}

// remote makes loopback clients look as if they came from elsewhere.
type remote struct{ net.Listener }

type remoteConn struct{ net.Conn }

func (r remote) Accept() (net.Conn, error) {
	conn, err := r.Listener.Accept()
	return remoteConn{conn}, err
}

func (remoteConn) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1)} }

func start(t testing.TB, options Options, wrap ...func(net.Listener) net.Listener) fixture {
	handler := &script{waiting: make(chan struct{}, 99), closed: make(chan struct{}, 99)}
	options.Handler, options.Database, options.Logger = handler, "db", slog.New(slog.DiscardHandler)
	if options.Users == nil {
		options.Users = map[string]string{"ann": "secret"}
	}
	server, err := NewServer(options)
	check(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	for _, w := range wrap {
		listener = w(listener)
	}
	served := make(chan error)
	go func() { served <- server.Serve(listener) }()
	t.Cleanup(func() {
		server.Shutdown(t.Context())
		check(t, <-served)
	})
	return fixture{server, handler, listener.Addr().String()}
}

func (f fixture) dial(t testing.TB, settings string) (*pgconn.PgConn, error) {
	host, port, _ := net.SplitHostPort(f.address)
	conn, err := pgconn.Connect(t.Context(),
		fmt.Sprintf("host=%s port=%s user=ann password=secret dbname=db sslmode=disable %s", host, port, settings))
	if err == nil {
		t.Cleanup(func() { conn.Conn().Close() })
	}
	return conn, err
}

func (f fixture) connect(t testing.TB) *pgconn.PgConn {
	conn, err := f.dial(t, "")
	check(t, err)
	return conn
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantCode(t testing.TB, err error, code string) {
	t.Helper()
	if (err == nil) != (code == "") || err != nil && !sqlerr.Is(err, code) {
		t.Errorf("got %v, want SQLSTATE %q", err, code)
	}
}

func run(t testing.TB, conn *pgconn.PgConn, word string) error {
	return conn.Exec(t.Context(), word).Close()
}

func TestLogin(t *testing.T) {
	client, err := scram.SHA256.NewClient("", "hashed", "")
	check(t, err)
	keys, err := client.GetStoredCredentialsWithError(scram.KeyFactors{Salt: "0123456789abcdef", Iters: 4096})
	check(t, err)
	b64 := base64.StdEncoding.EncodeToString
	f := start(t, Options{Users: map[string]string{
		"ann": "secret",
		"bob": "SCRAM-SHA-256$4096:" + b64([]byte(keys.Salt)) + "$" + b64(keys.StoredKey) + ":" + b64(keys.ServerKey),
	}})
	for settings, code := range map[string]string{
		"":                         "",
		"user=bob password=hashed": "",
		"sslmode=require channel_binding=require": "",
		"sslmode=require channel_binding=disable": "",
		"sslmode=require sslnegotiation=direct":   "",
		"max_protocol_version=3.2":                "",
		"password=wrong":                          sqlerr.InvalidPassword,
		"user=nobody":                             sqlerr.InvalidPassword,
		"dbname=other":                            sqlerr.InvalidCatalogName,
		"dbname=other password=wrong":             sqlerr.InvalidPassword,
	} {
		t.Run(settings, func(t *testing.T) {
			_, err := f.dial(t, settings)
			wantCode(t, err, code)
		})
	}
	for _, password := range []string{"", "SCRAM-SHA-256$4096:c2FsdA==$short:short"} {
		if f.SetUsers(map[string]string{"eve": password}) == nil {
			t.Errorf("password %q was accepted", password)
		}
	}
	u := f.users.Load()
	if first, again := u.verifier("nobody"), u.verifier("nobody"); first.KeyFactors != again.KeyFactors {
		t.Error("an unknown user's salt changes, which gives it away")
	}
}

func TestOtherHostsNeedTLS(t *testing.T) {
	f := start(t, Options{}, func(l net.Listener) net.Listener { return remote{l} })
	_, err := f.dial(t, "")
	wantCode(t, err, sqlerr.InvalidAuthorization)

	replacement, err := generateCertificate()
	check(t, err)
	check(t, f.SetCertificate(replacement))
	conn, err := f.dial(t, "sslmode=require channel_binding=require")
	check(t, err)
	if served := conn.Conn().(*tls.Conn).ConnectionState().PeerCertificates[0]; !bytes.Equal(served.Raw, replacement.Certificate[0]) {
		t.Error("the replaced certificate is still served")
	}
}

func TestNegotiation(t *testing.T) {
	conn, err := net.Dial("tcp", start(t, Options{}).address)
	check(t, err)
	defer conn.Close()
	client := pgproto3.NewFrontend(conn, conn)
	client.Send(&pgproto3.GSSEncRequest{})
	check(t, client.Flush())
	answer := make([]byte, 1)
	if _, err := conn.Read(answer); err != nil || answer[0] != 'N' {
		t.Fatalf("GSS was answered with %q, %v", answer, err)
	}
	client.Send(&pgproto3.StartupMessage{ProtocolVersion: 3<<16 | 9, Parameters: map[string]string{"user": "ann", "_pq_.x": "1"}})
	check(t, client.Flush())
	message, err := client.Receive()
	check(t, err)
	got, ok := message.(*pgproto3.NegotiateProtocolVersion)
	if !ok || got.NewestMinorProtocol != pgproto3.ProtocolVersion32 || !slices.Equal(got.UnrecognizedOptions, []string{"_pq_.x"}) {
		t.Errorf("got %#v", message)
	}
}

func TestLimits(t *testing.T) {
	f := start(t, Options{MaxConnections: 1, MaxMessageSize: 100, MaxFailedLogins: 2})
	conn := f.connect(t)
	_, err := f.dial(t, "")
	wantCode(t, err, sqlerr.TooManyConnections)
	wantCode(t, run(t, conn, strings.Repeat("x", 100)), sqlerr.ProgramLimitExceeded)

	for range 2 {
		_, err = f.dial(t, "password=wrong")
		wantCode(t, err, sqlerr.InvalidPassword)
	}
	_, err = f.dial(t, "")
	wantCode(t, err, sqlerr.InvalidAuthorization)
	if passed, _ := f.failures.try(time.Now().Add(failureWindow), "127.0.0.1", "ann", func() bool { return true }); !passed {
		t.Error("the refusal outlasts its minute")
	}

	silent, err := net.Dial("tcp", start(t, Options{LoginTimeout: time.Millisecond}).address)
	check(t, err)
	defer silent.Close()
	_, err = io.ReadAll(silent)
	check(t, err)
}

func TestErrorSkipsToSync(t *testing.T) {
	client := start(t, Options{}).connect(t).Frontend()
	for _, word := range []string{"one", "fail", "skipped", "", "two", ""} {
		if word == "" {
			client.Send(&pgproto3.Sync{})
		} else {
			client.Send(&pgproto3.Parse{Query: word})
		}
	}
	check(t, client.Flush())
	var got []string
	for range 5 {
		message, err := client.Receive()
		check(t, err)
		switch m := message.(type) {
		case *pgproto3.CommandComplete:
			got = append(got, string(m.CommandTag))
		case *pgproto3.ErrorResponse:
			got = append(got, m.Message)
		case *pgproto3.ReadyForQuery:
			got = append(got, "ready")
		}
	}
	if want := []string{"one", `zero\0byte`, "ready", "two", "ready"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestCopyIn(t *testing.T) {
	tag, err := start(t, Options{}).connect(t).CopyFrom(t.Context(), strings.NewReader("rows"), "copy")
	if err != nil || tag.String() != "rows" {
		t.Errorf("got %q, %v", tag, err)
	}
}

func TestPanicEndsOneConnection(t *testing.T) {
	f := start(t, Options{})
	other := f.connect(t)
	wantCode(t, run(t, f.connect(t), "panic"), sqlerr.InternalError)
	<-f.closed
	check(t, run(t, other, "ping"))
}

func TestCancel(t *testing.T) {
	owner := start(t, Options{})
	other := start(t, Options{ForwardCancel: func(_ context.Context, pid uint32, secret []byte) { owner.Cancel(pid, secret) }})
	conn := owner.connect(t)
	if owner.Cancel(conn.PID(), []byte("nope")) {
		t.Error("a wrong key was accepted")
	}
	for _, f := range []fixture{owner, other} {
		result := make(chan error)
		go func() { result <- run(t, conn, "wait") }()
		<-owner.waiting
		request, err := (&pgproto3.CancelRequest{ProcessID: conn.PID(), SecretKey: conn.SecretKey()}).Encode(nil)
		check(t, err)
		send(t, f.address, request)
		wantCode(t, <-result, sqlerr.QueryCanceled)
	}
}

func TestDroppedClientEndsItsStatement(t *testing.T) {
	f := start(t, Options{})
	conn := f.connect(t)
	conn.Frontend().Send(&pgproto3.Parse{Query: "wait"})
	conn.Frontend().Send(&pgproto3.Execute{})
	conn.Frontend().Send(&pgproto3.Sync{})
	check(t, conn.Frontend().Flush())
	<-f.waiting
	conn.Conn().Close()
	<-f.closed
}

func TestShutdownWaitsForTransactions(t *testing.T) {
	f := start(t, Options{})
	idle, busy := f.connect(t), f.connect(t)
	check(t, run(t, busy, "begin"))
	done := make(chan struct{})
	go func() {
		f.Shutdown(t.Context())
		close(done)
	}()
	_, err := idle.ReceiveMessage(t.Context())
	wantCode(t, err, sqlerr.AdminShutdown)
	check(t, run(t, busy, "more"))
	check(t, run(t, busy, "commit"))
	<-done
}

// send writes data on a new connection and returns what comes back.
func send(t testing.TB, address string, data []byte) []byte {
	conn, err := net.Dial("tcp", address)
	check(t, err)
	defer conn.Close()
	return exchange(conn, data)
}

// exchange ignores errors, because the server may hang up at any point.
func exchange(conn net.Conn, data []byte) []byte {
	_, _ = conn.Write(data)
	_ = conn.(*net.TCPConn).CloseWrite()
	reply, _ := io.ReadAll(conn)
	return reply
}

// FuzzProtocol sends the same bytes before and after login. The server may
// refuse them, but not with the error that it gives for a panic.
func FuzzProtocol(f *testing.F) {
	encode := func(messages ...pgproto3.FrontendMessage) (data []byte) {
		for _, m := range messages {
			data, _ = m.Encode(data)
		}
		return data
	}
	startup := &pgproto3.StartupMessage{ProtocolVersion: pgproto3.ProtocolVersion30, Parameters: map[string]string{"user": "eve"}}
	f.Add(encode(startup, &pgproto3.SASLInitialResponse{AuthMechanism: plainMechanism, Data: []byte("n,,n=,r=abc")},
		&pgproto3.SASLResponse{Data: []byte("c=biws,r=abc,p=AAAA")}))
	f.Add(encode(&pgproto3.SSLRequest{}, startup))
	f.Add(encode(&pgproto3.Parse{Query: "x", ParameterOIDs: []uint32{23}}, &pgproto3.Bind{Parameters: [][]byte{nil, {1}}},
		&pgproto3.Describe{ObjectType: 'P'}, &pgproto3.Execute{}, &pgproto3.Close{ObjectType: 'S'}, &pgproto3.Sync{}))
	f.Add(encode(&pgproto3.Query{String: "copy"}, &pgproto3.CopyData{Data: []byte("a")}, &pgproto3.FunctionCall{}))
	f.Add([]byte("B\x00\x00\x00\x10\x00\x00\x00\x00\x00\x01\xff\xff\xff\xfe\x00\x00"))
	f.Add(binary.BigEndian.AppendUint32(nil, 1<<31))
	server := start(f, Options{MaxFailedLogins: 1 << 24})
	f.Fuzz(func(t *testing.T, data []byte) {
		data = bytes.ReplaceAll(data, []byte("panic"), []byte("other"))
		replies := append(send(t, server.address, data), exchange(server.connect(t).Conn(), data)...)
		<-server.closed
		if bytes.Contains(replies, []byte("C"+sqlerr.InternalError+"\x00")) {
			t.Errorf("the server panicked: %q", replies)
		}
	})
}
