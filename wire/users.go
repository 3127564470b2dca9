package wire

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/xdg-go/scram"
)

// PostgreSQL's own parameters for a new verifier.
const (
	scramIterations = 4096
	scramSaltSize   = 16
)

var verifierPattern = regexp.MustCompile(`^SCRAM-SHA-256\$([1-9]\d{0,8}):([^$]+)\$([^:]+):(.+)$`)

// users holds the SCRAM verifiers.
type users struct {
	verifiers map[string]scram.StoredCredentials
	// saltKey gives every name, known or not, a salt that stays the same.
	saltKey []byte
}

// SetUsers replaces the users for logins from now on. Each password is plain or
// a SCRAM-SHA-256 verifier, and none may be empty.
func (s *Server) SetUsers(passwords map[string]string) error {
	u := &users{verifiers: map[string]scram.StoredCredentials{}, saltKey: []byte(rand.Text())}
	if old := s.users.Load(); old != nil {
		u.saltKey = old.saltKey
	}
	for name, password := range passwords {
		verifier, err := newVerifier(password, u.salt(name))
		if err != nil {
			return fmt.Errorf("user %q: %w", name, err)
		}
		u.verifiers[name] = verifier
	}
	s.users.Store(u)
	return nil
}

func (u *users) salt(name string) scram.KeyFactors {
	mac := hmac.New(sha256.New, u.saltKey)
	mac.Write([]byte(name))
	return scram.KeyFactors{Salt: string(mac.Sum(nil)[:scramSaltSize]), Iters: scramIterations}
}

// verifier returns a user's verifier. An unknown user gets one that looks the
// same from outside and that no password matches.
func (u *users) verifier(name string) scram.StoredCredentials {
	decoy := scram.StoredCredentials{KeyFactors: u.salt(name), StoredKey: make([]byte, sha256.Size)}
	rand.Read(decoy.StoredKey)
	if verifier, ok := u.verifiers[name]; ok {
		return verifier
	}
	return decoy
}

func newVerifier(password string, salt scram.KeyFactors) (scram.StoredCredentials, error) {
	if password == "" {
		return scram.StoredCredentials{}, errors.New("the password is empty")
	}
	if strings.HasPrefix(password, "SCRAM-SHA-256$") {
		return parseVerifier(password)
	}
	return deriveVerifier(password, salt)
}

func deriveVerifier(password string, salt scram.KeyFactors) (scram.StoredCredentials, error) {
	client, err := scram.SHA256.NewClient("", password, "")
	if err != nil {
		// Clients use a password as it is when SASLprep refuses it.
		if client, err = scram.SHA256.NewClientUnprepped("", password, ""); err != nil {
			return scram.StoredCredentials{}, err
		}
	}
	return client.GetStoredCredentialsWithError(salt)
}

func parseVerifier(text string) (scram.StoredCredentials, error) {
	malformed := errors.New("the verifier is not of the form SCRAM-SHA-256$iterations:salt$stored key:server key")
	parts := verifierPattern.FindStringSubmatch(text)
	if parts == nil {
		return scram.StoredCredentials{}, malformed
	}
	iterations, err1 := strconv.Atoi(parts[1])
	salt, err2 := base64.StdEncoding.DecodeString(parts[2])
	stored, err3 := base64.StdEncoding.DecodeString(parts[3])
	server, err4 := base64.StdEncoding.DecodeString(parts[4])
	if errors.Join(err1, err2, err3, err4) != nil || len(stored) != sha256.Size || len(server) != sha256.Size {
		return scram.StoredCredentials{}, malformed
	}
	return scram.StoredCredentials{
		KeyFactors: scram.KeyFactors{Salt: string(salt), Iters: iterations}, StoredKey: stored, ServerKey: server,
	}, nil
}

const (
	failureWindow = time.Minute
	// usersPerHost is how many users' worth of failures one address may have.
	usersPerHost = 10
)

// failures counts the wrong passwords of the current minute.
type failures struct {
	limit int

	mu     sync.Mutex
	since  time.Time
	byHost map[string]int
	byUser map[[2]string]int
}

// try calls check unless the limit is reached, and counts its failure. Checks
// run one at a time, so that parallel connections get no more guesses.
func (f *failures) try(now time.Time, host, user string, check func() bool) (passed, refused bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if now.Sub(f.since) >= failureWindow {
		f.since, f.byHost, f.byUser = now, map[string]int{}, map[[2]string]int{}
	}
	key := [2]string{host, user}
	if f.byUser[key] >= f.limit || f.byHost[host] >= f.limit*usersPerHost {
		return false, true
	}
	if check() {
		return true, false
	}
	f.byUser[key]++
	f.byHost[host]++
	return false, false
}
