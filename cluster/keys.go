package cluster

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"math/big"
	"time"
)

const (
	// stretchRounds slows guesses at a secret that a person chose, at the cost
	// of some 20 ms when a peer starts.
	stretchRounds = 100_000
	// tlsName is the name in the certificate. It is never looked up.
	tlsName = "peer.starcast.invalid"
)

// keys are what the secret gives. Every peer derives the same certificate and
// trusts no other, so a handshake shows that both ends know the secret.
type keys struct {
	gossip []byte
	tls    *tls.Config // for both ends
}

func deriveKeys(secret string) (*keys, error) {
	if secret == "" {
		return nil, errors.New("a peer in a cluster needs a secret")
	}
	master, err := pbkdf2.Key(sha256.New, secret, []byte("starcast cluster"), stretchRounds, sha256.Size)
	if err != nil {
		return nil, err
	}
	const gossipKeySize = 32 // AES-256
	material, err := hkdf.Expand(sha256.New, master, "gossip and flight", gossipKeySize+ed25519.SeedSize)
	if err != nil {
		return nil, err
	}
	private := ed25519.NewKeyFromSeed(material[gossipKeySize:])
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1),
		DNSNames:     []string{tlsName},
		NotBefore:    time.Unix(0, 0),
		NotAfter:     time.Date(9999, time.December, 31, 23, 59, 59, 0, time.UTC), // RFC 5280's "never"
		KeyUsage:     x509.KeyUsageDigitalSignature,
		ExtKeyUsage:  []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	// Ed25519 signs without randomness, so these bytes are the same everywhere.
	der, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	if err != nil {
		return nil, err
	}
	certificate, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, err
	}
	trusted := x509.NewCertPool()
	trusted.AddCert(certificate)
	return &keys{gossip: material[:gossipKeySize], tls: &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private, Leaf: certificate}},
		ServerName:   tlsName,
		RootCAs:      trusted,
		ClientCAs:    trusted,
		ClientAuth:   tls.RequireAndVerifyClientCert,
	}}, nil
}
