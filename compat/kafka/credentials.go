package kafka

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/settings"
)

// OAuthBearerToken is a token that the program has got for the client.
type OAuthBearerToken struct {
	TokenValue string
	Expiration time.Time
	Principal  string
	Extensions map[string]string // sent to the broker beside the token
}

// credentials is a SASL mechanism whose secret can be replaced.
type credentials struct {
	mechanism   string
	wantsTokens bool
	request     OAuthBearerTokenRefresh
	emit        func(Event)
	renewal     *time.Timer // when to ask for a token

	mu      sync.Mutex
	current semel.SASL
	first   chan struct{} // closed once there is a current
}

// tokenRetry is how soon the program is asked again after it has failed to get a token.
const tokenRetry = 10 * time.Second

func newCredentials(s *settings.Settings, emit func(Event)) *credentials {
	c := &credentials{
		mechanism: s.Auth.Mechanism, wantsTokens: s.Cluster.SASL == nil, request: OAuthBearerTokenRefresh{s.Auth.OAuthConfig},
		emit: emit, renewal: time.NewTimer(0), first: make(chan struct{}),
	}
	if !c.wantsTokens {
		c.set(s.Cluster.SASL)
	}
	return c
}

func (c *credentials) set(sasl semel.SASL) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.current == nil {
		close(c.first)
	}
	c.current = sasl
}

func (c *credentials) Mechanism() string { return c.mechanism }

func (c *credentials) Start(ctx context.Context, host string) (semel.SASLStep, error) {
	select {
	case <-c.first:
	case <-ctx.Done():
		return nil, errors.New("there is no token: answer OAuthBearerTokenRefresh with SetOAuthBearerToken")
	}
	c.mu.Lock()
	current := c.current
	c.mu.Unlock()
	return current.Start(ctx, host)
}

func (c *credentials) askForTokens(ctx context.Context) {
	for {
		select {
		case <-c.renewal.C:
			c.emit(c.request)
		case <-ctx.Done():
			return
		}
	}
}

func (h *handle) checkOAuth() error {
	if h.IsClosed() {
		return errClosed
	}
	if h.settings.Auth.Mechanism != "OAUTHBEARER" {
		return Error{code: ErrState, text: "sasl.mechanism is not OAUTHBEARER"}
	}
	return nil
}

// SetOAuthBearerToken sets the token for later connections and re-authentications. The
// program is asked for the next when four fifths of this one's life have passed.
func (h *handle) SetOAuthBearerToken(oauthBearerToken OAuthBearerToken) error {
	if err := h.checkOAuth(); err != nil {
		return err
	}
	life := time.Until(oauthBearerToken.Expiration)
	if life <= 0 {
		return invalid("the token's Expiration has passed")
	}
	var extensions []semel.OAuthExtension
	for _, name := range slices.Sorted(maps.Keys(oauthBearerToken.Extensions)) {
		extensions = append(extensions, semel.OAuthExtension{Name: name, Value: oauthBearerToken.Extensions[name]})
	}
	sasl := semel.OAuthBearer(func(context.Context) (string, error) { return oauthBearerToken.TokenValue, nil }, extensions...)
	step, err := sasl.Start(h.life, "")
	if err == nil {
		_, _, err = step(nil) // to check the grammar now
	}
	if err != nil {
		return invalid(err.Error())
	}
	h.credentials.set(sasl)
	h.credentials.renewal.Reset(life / 5 * 4)
	return nil
}

// SetOAuthBearerTokenFailure says that no token could be got. The last one stays in use,
// and the program is asked again in ten seconds.
func (h *handle) SetOAuthBearerTokenFailure(errstr string) error {
	if err := h.checkOAuth(); err != nil {
		return err
	}
	if errstr == "" {
		return invalid("the reason is empty")
	}
	h.credentials.renewal.Reset(tokenRetry)
	h.credentials.emit(Error{code: ErrAuthentication, text: "Failed to acquire SASL OAUTHBEARER token: " + errstr})
	return nil
}

// SetSaslCredentials sets the user and password of PLAIN or SCRAM, for later connections and
// re-authentications. With any other mechanism it does nothing.
func (h *handle) SetSaslCredentials(username, password string) error {
	if h.IsClosed() {
		return errClosed
	}
	if mechanism := settings.PasswordMechanisms[h.settings.Auth.Mechanism]; mechanism != nil {
		h.credentials.set(mechanism(username, password))
	}
	return nil
}
