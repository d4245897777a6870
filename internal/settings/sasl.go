package settings

import (
	"context"
	"crypto/tls"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/semel/semel"
)

// Auth is what compat/kafka needs to change credentials later. Mechanism is empty without SASL.
type Auth struct {
	Mechanism          string
	Username, Password string
	OAuthConfig        string
}

// PasswordMechanisms makes the mechanisms that take a user and a password.
var PasswordMechanisms = map[string]func(user, password string) semel.SASL{
	"PLAIN": semel.Plain, "SCRAM-SHA-256": semel.ScramSHA256, "SCRAM-SHA-512": semel.ScramSHA512,
}

// settleSASL leaves Cluster.SASL nil if the program is to supply tokens.
func (s *Settings) settleSASL() error {
	a := &s.Auth
	if !strings.HasPrefix(s.protocol, "sasl") {
		s.warnIfOff("sasl.", "authentication")
		*a = Auth{}
		return nil
	}
	if s.jaas != "" {
		if err := s.settleJAAS(); err != nil {
			return s.blame(err.Error(), "sasl.jaas.config")
		}
	}
	const choices = "PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER"
	switch mechanism := PasswordMechanisms[a.Mechanism]; {
	case mechanism != nil && (a.Username == "" || a.Password == ""):
		return s.blame("needs sasl.username and sasl.password, or sasl.jaas.config", "sasl.mechanism")
	case mechanism != nil:
		s.Cluster.SASL = mechanism(a.Username, a.Password)
	case a.Mechanism == "OAUTHBEARER" && s.oidc.method == "oidc":
		return s.settleOIDC()
	case a.Mechanism == "OAUTHBEARER" && s.dialect != Binding:
		return s.blame("OAUTHBEARER needs sasl.oauthbearer.method=oidc; for other tokens, leave SASL out here and set Cluster.SASL to semel.OAuthBearer", "sasl.mechanism")
	case a.Mechanism == "OAUTHBEARER":
	case a.Mechanism == "":
		return s.blame("needs sasl.mechanism, since its default, GSSAPI, is not supported here: set "+choices, "security.protocol")
	case a.Mechanism == "GSSAPI":
		return s.blame("GSSAPI is not supported here: use the native API with contrib/kerberos, or "+choices, "sasl.mechanism")
	case a.Mechanism == "AWS_MSK_IAM":
		return s.blame("AWS_MSK_IAM is not supported: use OAUTHBEARER with tokens from AWS's signer", "sasl.mechanism")
	default:
		return s.blame("must be "+choices+", in capitals", "sasl.mechanism")
	}
	return nil
}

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
	s.Cluster.SASL = semel.OAuthBearer(cachedTokens(config, &http.Client{Transport: transport}), extensions...)
	return nil
}

// cachedTokens stands in for oauth2's TokenSource, which cannot follow each caller's context.
func cachedTokens(config clientcredentials.Config, client *http.Client) func(context.Context) (string, error) {
	var cached atomic.Pointer[oauth2.Token]
	return func(ctx context.Context) (string, error) {
		if token := cached.Load(); token.Valid() && !token.Expiry.IsZero() {
			return token.AccessToken, nil
		}
		token, err := config.Token(context.WithValue(ctx, oauth2.HTTPClient, client))
		if err != nil {
			return "", err
		}
		cached.Store(token)
		return token.AccessToken, nil
	}
}
