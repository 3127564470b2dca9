package wire

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/binary"
	"io"
	"maps"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/xdg-go/scram"

	"starcast/internal/sqlerr"
)

// The first four bytes of the startup packets that are not a StartupMessage.
const (
	cancelRequestCode = 1234<<16 | 5678
	sslRequestCode    = 1234<<16 | 5679
	gssRequestCode    = 1234<<16 | 5680
)

const (
	maxLoginMessage = 10_000
	plainMechanism  = "SCRAM-SHA-256"
	boundMechanism  = "SCRAM-SHA-256-PLUS"
)

// login takes a new connection up to AuthenticationOk. It returns io.EOF for
// one that has been served: a cancel request.
func (c *Client) login() error {
	if err := c.socket.SetDeadline(time.Now().Add(c.server.options.LoginTimeout)); err != nil {
		return err
	}
	defer context.AfterFunc(c.server.draining, func() { c.end(Terminated()) })()
	if err := c.negotiate(); err != nil {
		return err
	}
	if c.User == "" {
		return sqlerr.New(sqlerr.InvalidAuthorization, "no PostgreSQL user name specified in startup packet")
	}
	host, local := origin(c.socket.RemoteAddr())
	if !local && c.certificate == nil {
		return sqlerr.New(sqlerr.InvalidAuthorization, "connections from other hosts must use TLS").
			WithHint("Connect with sslmode=require.")
	}
	if err := c.authenticate(host); err != nil {
		return err
	}
	c.Send(&pgproto3.AuthenticationOk{})
	if served := c.server.options.Database; c.database != served {
		return sqlerr.New(sqlerr.InvalidCatalogName, "database %q does not exist", c.database).
			WithHint("The one database is named %q.", served)
	}
	return c.socket.SetDeadline(time.Time{})
}

// origin names the client's host and reports whether it is this machine.
func origin(address net.Addr) (host string, local bool) {
	if tcp, ok := address.(*net.TCPAddr); ok {
		return tcp.IP.String(), tcp.IP.IsLoopback()
	}
	return address.Network(), address.Network() == "unix"
}

// negotiate reads startup packets up to the StartupMessage.
func (c *Client) negotiate() error {
	if BeginsTLS(c.in) {
		if err := c.startTLS(true); err != nil {
			return err
		}
	}
	refusedGSS := false
	for {
		packet, err := readBody(c.in, maxLoginMessage)
		if err != nil {
			return err
		}
		if len(packet) < 4 {
			return violation("invalid length of startup packet")
		}
		switch code := binary.BigEndian.Uint32(packet); {
		case code == cancelRequestCode:
			c.cancelOther(packet)
			return io.EOF
		case code == sslRequestCode && c.certificate == nil:
			if c.in.Buffered() > 0 {
				return violation("received unencrypted data after SSL request")
			}
			if _, err = c.conn.Write([]byte{'S'}); err == nil {
				err = c.startTLS(false)
			}
		case code == gssRequestCode && !refusedGSS:
			refusedGSS = true
			_, err = c.conn.Write([]byte{'N'})
		default:
			return c.readStartup(code, packet)
		}
		if err != nil {
			return err
		}
	}
}

func (c *Client) startTLS(direct bool) error {
	c.certificate = c.server.certificate.Load()
	conn := tls.Server(BufferedConn{c.conn, c.in}, c.certificate.config)
	c.conn, c.in = conn, bufio.NewReader(conn)
	if err := conn.Handshake(); err != nil {
		return err
	}
	if direct && conn.ConnectionState().NegotiatedProtocol != alpn {
		return violation("received direct SSL connection request without ALPN protocol negotiation extension")
	}
	return nil
}

func (c *Client) cancelOther(packet []byte) {
	var request pgproto3.CancelRequest
	if request.Decode(packet) != nil || c.server.Cancel(request.ProcessID, request.SecretKey) {
		return
	}
	if forward := c.server.options.ForwardCancel; forward != nil {
		ctx, stop := context.WithTimeout(c.ctx, c.server.options.LoginTimeout)
		defer stop()
		forward(ctx, request.ProcessID, request.SecretKey)
	}
}

// readStartup takes in a StartupMessage, and answers a minor version or options
// that this server lacks with what it has.
func (c *Client) readStartup(version uint32, packet []byte) error {
	if major, minor := version>>16, version&0xffff; major != 3 {
		return sqlerr.New(sqlerr.FeatureNotSupported,
			"unsupported frontend protocol %d.%d: server supports 3.0 to 3.2", major, minor)
	}
	c.version = pgproto3.ProtocolVersion30
	if version >= pgproto3.ProtocolVersion32 {
		c.version = pgproto3.ProtocolVersion32
	}
	binary.BigEndian.PutUint32(packet, c.version)
	var startup pgproto3.StartupMessage
	if startup.Decode(packet) != nil {
		return violation("invalid startup packet layout")
	}
	c.Parameters = startup.Parameters
	c.User = c.Parameters["user"]
	c.database = cmp.Or(c.Parameters["database"], c.User)
	delete(c.Parameters, "user")
	delete(c.Parameters, "database")

	var unknown []string
	for _, name := range slices.Sorted(maps.Keys(c.Parameters)) {
		if strings.HasPrefix(name, "_pq_.") {
			unknown = append(unknown, name)
			delete(c.Parameters, name)
		}
	}
	if c.version != version || len(unknown) > 0 {
		// Despite its name, the field carries the whole version.
		c.Send(&pgproto3.NegotiateProtocolVersion{NewestMinorProtocol: c.version, UnrecognizedOptions: unknown})
	}
	return nil
}

// authenticate runs SCRAM. An unknown user goes through the same steps as a
// wrong password, and gets the same error.
func (c *Client) authenticate(host string) error {
	var binding scram.ChannelBinding
	mechanisms := []string{plainMechanism}
	if c.certificate != nil && c.certificate.binding.IsSupported() {
		binding, mechanisms = c.certificate.binding, []string{boundMechanism, plainMechanism}
	}
	var first pgproto3.SASLInitialResponse
	if err := c.challenge(&pgproto3.AuthenticationSASL{AuthMechanisms: mechanisms}, &first); err != nil {
		return err
	}
	if !slices.Contains(mechanisms, first.AuthMechanism) ||
		(first.AuthMechanism == boundMechanism) != strings.HasPrefix(string(first.Data), "p=") {
		return violation("client selected an invalid SASL authentication mechanism")
	}
	server, err := scram.SHA256.NewServer(func(string) (scram.StoredCredentials, error) {
		return c.server.users.Load().verifier(c.User), nil
	})
	if err != nil {
		return err
	}
	conversation := server.NewConversationWithChannelBinding(binding)
	reply, err := conversation.Step(string(first.Data))
	if err != nil {
		return violation("malformed SCRAM message").WithDetail("%v.", err)
	}
	var proof pgproto3.SASLResponse
	if err := c.challenge(&pgproto3.AuthenticationSASLContinue{Data: []byte(reply)}, &proof); err != nil {
		return err
	}
	err = c.server.attempt(host, c.User, func() bool {
		reply, err = conversation.Step(string(proof.Data))
		return err == nil && conversation.Valid()
	})
	if err != nil {
		return err
	}
	c.Send(&pgproto3.AuthenticationSASLFinal{Data: []byte(reply)})
	return nil
}

// challenge sends one step of authentication and reads the client's answer.
func (c *Client) challenge(question pgproto3.BackendMessage, answer pgproto3.FrontendMessage) error {
	c.Send(question)
	if err := c.Flush(); err != nil {
		return err
	}
	kind, err := c.in.ReadByte()
	if err != nil {
		return err
	}
	if kind != 'p' {
		return violation("expected SASL response, got message type %d", kind)
	}
	body, err := readBody(c.in, maxLoginMessage)
	if err == nil && answer.Decode(body) != nil {
		return violation("malformed SCRAM message")
	}
	return err
}
