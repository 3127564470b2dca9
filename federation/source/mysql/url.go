package mysql

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	mysqldriver "github.com/go-sql-driver/mysql"

	"starcast/federation/source/remote"
)

// parameters are those that a URL may have, named as for MySQL's own client.
// The driver's are not passed on: some would hand local files to the server.
var parameters = []string{"ssl-mode", "ssl-ca", "ssl-cert", "ssl-key", "connect-timeout", "socket"}

// parseURL never quotes the URL in an error: any part of a malformed one may be
// a piece of the password.
func parseURL(raw string) (*mysqldriver.Config, error) {
	u, err := url.Parse(raw)
	if err != nil || u.Fragment != "" {
		return nil, errors.New("it cannot be parsed")
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil || slices.ContainsFunc(slices.Collect(maps.Keys(query)), func(name string) bool { return !slices.Contains(parameters, name) }) {
		return nil, fmt.Errorf("it has a parameter other than %s", strings.Join(parameters, ", "))
	}

	config := mysqldriver.NewConfig()
	config.User, config.DBName = u.User.Username(), strings.TrimPrefix(u.Path, "/")
	config.Passwd, _ = u.User.Password()
	config.Net, config.Addr = "tcp", net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "3306"))
	switch {
	case config.User == "":
		return nil, errors.New("it names no user")
	case config.DBName == "":
		return nil, errors.New("it names no database")
	case query.Has("socket"):
		config.Net, config.Addr = "unix", query.Get("socket")
	case u.Hostname() == "":
		return nil, errors.New("it names no host")
	}
	config.Timeout = remote.ConnectTimeout
	if query.Has("connect-timeout") {
		seconds, err := strconv.ParseUint(query.Get("connect-timeout"), 10, 16)
		if err != nil || seconds == 0 {
			return nil, errors.New("connect-timeout is not a positive number of seconds")
		}
		config.Timeout = time.Duration(seconds) * time.Second
	}
	config.Logger = &mysqldriver.NopLogger{}
	config.ConnectionAttributes = "program_name:starcast"
	return config, configureTLS(config, u.Hostname(), query)
}

func configureTLS(config *mysqldriver.Config, host string, query url.Values) error {
	settings, mode := &tls.Config{ServerName: host, InsecureSkipVerify: true}, "PREFERRED"
	if query.Has("ssl-ca") {
		pem, err := os.ReadFile(query.Get("ssl-ca"))
		settings.RootCAs, mode = x509.NewCertPool(), "VERIFY_CA"
		if err != nil || !settings.RootCAs.AppendCertsFromPEM(pem) {
			return errors.New("ssl-ca does not name a readable file of PEM certificates")
		}
	}
	if query.Has("ssl-cert") || query.Has("ssl-key") {
		pair, err := tls.LoadX509KeyPair(query.Get("ssl-cert"), query.Get("ssl-key"))
		if err != nil {
			return errors.New("ssl-cert and ssl-key do not name a readable PEM certificate and its key")
		}
		settings.Certificates = []tls.Certificate{pair}
	}
	switch mode = strings.ToUpper(cmp.Or(query.Get("ssl-mode"), mode)); mode {
	case "DISABLED":
		settings = nil
	case "PREFERRED":
		config.AllowFallbackToPlaintext = true
	case "REQUIRED":
	case "VERIFY_CA":
		settings.VerifyConnection = func(state tls.ConnectionState) error { return verifyChain(state.PeerCertificates, settings.RootCAs) }
	case "VERIFY_IDENTITY":
		settings.InsecureSkipVerify = false
	default:
		return errors.New("ssl-mode is not DISABLED, PREFERRED, REQUIRED, VERIFY_CA or VERIFY_IDENTITY")
	}
	if query.Has("ssl-ca") && !strings.HasPrefix(mode, "VERIFY") {
		return errors.New("ssl-ca has no effect unless ssl-mode is VERIFY_CA or VERIFY_IDENTITY")
	}
	config.TLS = settings
	return nil
}

// verifyChain checks who signed a server's certificate, but not whom it names.
func verifyChain(chain []*x509.Certificate, roots *x509.CertPool) error {
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
	for _, certificate := range chain[1:] {
		options.Intermediates.AddCert(certificate)
	}
	if _, err := chain[0].Verify(options); err != nil {
		return &tls.CertificateVerificationError{UnverifiedCertificates: chain, Err: err}
	}
	return nil
}
