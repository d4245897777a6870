package settings

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/semel/semel"
)

type oidcKeys struct {
	method, scope, extensions string
	config                    clientcredentials.Config
	roots                     source
}

func (s *Settings) settleOIDC() error {
	const prefix = "sasl.oauthbearer."
	config := s.oidc.config
	if config.ClientID == "" || config.ClientSecret == "" || config.TokenURL == "" {
		return s.blame("oidc needs "+prefix+"client.id, "+prefix+"client.secret and "+prefix+"token.endpoint.url", prefix+"method")
	}
	if u, err := url.Parse(config.TokenURL); err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http" {
		return s.blame("must be an https or http URL", prefix+"token.endpoint.url")
	}
	var extensions []semel.OAuthExtension
	for pair := range strings.FieldsFuncSeq(s.oidc.extensions, func(r rune) bool { return r == ',' }) {
		name, value, found := strings.Cut(pair, "=")
		if !found {
			return s.blame("must be name=value pairs with commas between them", prefix+"extensions")
		}
		extensions = append(extensions, semel.OAuthExtension{Name: strings.TrimSpace(name), Value: strings.TrimSpace(value)})
	}
	roots, err := s.oidc.roots.pool()
	if err != nil {
		return s.blame(err.Error(), "https.ca.location", "https.ca.pem")
	}
	config.Scopes, config.AuthStyle = strings.Fields(s.oidc.scope), oauth2.AuthStyleInHeader
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}
	s.Cluster.SASL = oidc{semel.OAuthBearer(cachedTokens(config, transport), extensions...)}
	return nil
}

// cachedTokens stands in for oauth2's TokenSource, which cannot follow each caller's context.
func cachedTokens(config clientcredentials.Config, transport http.RoundTripper) func(context.Context) (string, error) {
	client := &http.Client{Transport: verbatim{transport, config.ClientID, config.ClientSecret}}
	var cached atomic.Pointer[oauth2.Token]
	return func(ctx context.Context) (string, error) {
		if token := cached.Load(); token.Valid() && !token.Expiry.IsZero() {
			return token.AccessToken, nil
		}
		token, err := config.Token(context.WithValue(ctx, oauth2.HTTPClient, client))
		if failure, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
			return "", endpointError{failure.Response.StatusCode, failure.ErrorCode}
		} else if err != nil {
			return "", err
		}
		cached.Store(token)
		return token.AccessToken, nil
	}
}

// verbatim sends the client's ID and secret as librdkafka and Java do. Package oauth2 would form-encode
// them first, and so change a secret that works with those.
type verbatim struct {
	http.RoundTripper
	id, secret string
}

func (v verbatim) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Header.Get("Authorization") != "" { // a redirect to another host has none
		r = r.Clone(r.Context())
		r.SetBasicAuth(v.id, v.secret)
	}
	return v.RoundTripper.RoundTrip(r)
}

// endpointError leaves out the rest of the reply, which may repeat the secret.
type endpointError struct {
	status int
	code   string
}

func (e endpointError) Error() string {
	return fmt.Sprintf("the token endpoint answered with status %d and the error %.40q", e.status, e.code)
}

// oidc makes the endpoint's refusal of the client final, as a broker's of a password is.
type oidc struct{ semel.SASL }

func (o oidc) Start(ctx context.Context, host string) (semel.SASLStep, error) {
	step, err := o.SASL.Start(ctx, host)
	if e, _ := errors.AsType[endpointError](err); e.status == http.StatusBadRequest || e.status == http.StatusUnauthorized {
		return func([]byte) ([]byte, bool, error) { return nil, true, err }, nil
	}
	return step, err
}
