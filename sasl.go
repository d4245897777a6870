package semel

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/xdg-go/scram"
)

// SASL is an authentication mechanism. Implement it to add one; it must be safe for
// concurrent use, and should keep its secrets out of what fmt prints.
type SASL interface {
	// Mechanism is the name that brokers know, such as "PLAIN".
	Mechanism() string
	// Start begins one exchange with the broker on host. It is called for every
	// connection and re-authentication, and called again later if it fails.
	Start(ctx context.Context, host string) (SASLStep, error)
}

// SASLStep answers the broker's challenge, which is nil at first. A response that is
// not nil is sent. With done, the exchange succeeds unless the broker refuses that
// response. An error is final.
type SASLStep func(challenge []byte) (response []byte, done bool, err error)

// mechanism keeps its secrets in a closure, where no formatting verb can reach them.
type mechanism struct {
	name  string
	start func(context.Context) (SASLStep, error)
}

func (m mechanism) Mechanism() string { return m.name }
func (m mechanism) String() string    { return m.name }

func (m mechanism) Start(ctx context.Context, _ string) (SASLStep, error) { return m.start(ctx) }

// Plain authenticates with SASL/PLAIN. It sends the password as it is, so use it with TLS.
func Plain(user, password string) SASL {
	step := func([]byte) ([]byte, bool, error) {
		if user == "" || password == "" || strings.Contains(user+password, "\x00") {
			return nil, false, errors.New("the user and the password must not be empty or contain NUL")
		}
		return []byte("\x00" + user + "\x00" + password), true, nil
	}
	return mechanism{"PLAIN", func(context.Context) (SASLStep, error) { return step, nil }}
}

// ScramSHA256 authenticates with SCRAM-SHA-256.
func ScramSHA256(user, password string) SASL {
	return newScram("SCRAM-SHA-256", scram.SHA256, user, password, nil)
}

// ScramSHA512 authenticates with SCRAM-SHA-512.
func ScramSHA512(user, password string) SASL {
	return newScram("SCRAM-SHA-512", scram.SHA512, user, password, nil)
}

// scramTooCostly finds an iteration count of seven digits, as hashing cannot be interrupted.
// Kafka allows 16384 at most.
var scramTooCostly = regexp.MustCompile(`,i=\+?\d{7}`)

func newScram(name string, hash scram.HashGeneratorFcn, user, password string, nonce scram.NonceGeneratorFcn) SASL {
	// Kafka stores credentials without SASLprep, so normalising them would break some passwords.
	client, err := hash.NewClientUnprepped(user, password, "")
	if nonce != nil {
		client = client.WithNonceGenerator(nonce)
	}
	return mechanism{name, func(context.Context) (SASLStep, error) {
		if err != nil {
			return nil, err
		}
		conversation := client.NewConversation()
		return func(challenge []byte) ([]byte, bool, error) {
			if scramTooCostly.Match(challenge) {
				return nil, true, errors.New("the broker asks for a million iterations or more")
			}
			response, err := conversation.Step(string(challenge))
			if err != nil || conversation.Done() {
				return nil, true, err
			}
			return []byte(response), false, nil
		}, nil
	}}
}

// OAuthExtension is a name and value sent beside a bearer token (KIP-342).
type OAuthExtension struct{ Name, Value string }

// The grammar of RFC 7628. Anything else could end one field and forge another.
var (
	oauthToken          = regexp.MustCompile(`^[\x21-\x7e]+$`)
	oauthExtensionName  = regexp.MustCompile(`^[A-Za-z]+$`)
	oauthExtensionValue = regexp.MustCompile(`^[\x20-\x7e\t\r\n]+$`)
)

// OAuthBearer authenticates with SASL/OAUTHBEARER. It calls token for every connection
// and re-authentication, possibly at once, so token should cache.
func OAuthBearer(token func(context.Context) (string, error), extensions ...OAuthExtension) SASL {
	return mechanism{"OAUTHBEARER", func(ctx context.Context) (SASLStep, error) {
		if token == nil {
			return func([]byte) ([]byte, bool, error) { return nil, false, errors.New("the token function is nil") }, nil
		}
		bearer, err := token(ctx)
		if err != nil {
			return nil, fmt.Errorf("getting a token: %w", err)
		}
		sent := false
		return func(challenge []byte) ([]byte, bool, error) {
			if !sent {
				sent = true
				message, err := oauthMessage(strings.TrimSpace(bearer), extensions)
				return message, false, err
			}
			if len(challenge) > 0 {
				return nil, true, fmt.Errorf("the broker refused the token: %q", challenge)
			}
			return nil, true, nil
		}, nil
	}}
}

func oauthMessage(token string, extensions []OAuthExtension) ([]byte, error) {
	if !oauthToken.MatchString(token) {
		return nil, errors.New("the token is empty, or has spaces or characters outside printable ASCII")
	}
	message := []byte("n,,\x01auth=Bearer " + token + "\x01")
	for _, e := range extensions {
		if e.Name == "auth" || !oauthExtensionName.MatchString(e.Name) || !oauthExtensionValue.MatchString(e.Value) {
			return nil, fmt.Errorf(`extension %q: the name must be letters other than "auth", and the value printable ASCII`, e.Name)
		}
		message = append(message, e.Name+"="+e.Value+"\x01"...)
	}
	return append(message, 1), nil
}
