package settings

import (
	"strings"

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
