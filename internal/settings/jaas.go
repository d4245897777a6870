package settings

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

var (
	jaasHead   = regexp.MustCompile(`^\s*((?:[\w$]+\.)*([\w$]+))\s+(?i:required|requisite|sufficient|optional)\b`)
	jaasOption = regexp.MustCompile(`(?s)^\s*([\w.$-]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^\s;"']+))`)
	jaasEscape = regexp.MustCompile(`(?s)\\([0-3][0-7]{2}|[0-7]{1,2}|.)`)
)

// parseJAAS reads one login module and its options.
func parseJAAS(text string) (module string, options map[string]string, err error) {
	head := jaasHead.FindStringSubmatch(text)
	if head == nil {
		return "", nil, errors.New("must begin with a login module's class and a flag such as required")
	}
	options, text = map[string]string{}, text[len(head[0]):]
	for m := jaasOption.FindStringSubmatch(text); m != nil; m = jaasOption.FindStringSubmatch(text) {
		options[m[1]] = jaasEscape.ReplaceAllStringFunc(m[2]+m[3], unescapeJAAS) + m[4]
		text = text[len(m[0]):]
	}
	if rest := strings.TrimSpace(text); rest != "" && rest != ";" {
		return "", nil, errors.New(`must have one login module, with options of the form name="value" and then a semicolon; check the quotes`)
	}
	return head[2], options, nil
}

// unescapeJAAS follows Java's StreamTokenizer, which reads these values there.
func unescapeJAAS(escape string) string {
	if code, err := strconv.ParseUint(escape[1:], 8, 8); err == nil {
		return string(rune(code))
	}
	if i := strings.Index("abfnrtv", escape[1:]); i >= 0 {
		return "\a\b\f\n\r\t\v"[i : i+1]
	}
	return escape[1:]
}

func (s *Settings) settleJAAS() error {
	module, options, err := parseJAAS(s.jaas)
	a, user, password := &s.Auth, options["username"], options["password"]
	switch {
	case err != nil:
		return err
	case module != "PlainLoginModule" && module != "ScramLoginModule":
		return fmt.Errorf("%.60s is not supported: use PlainLoginModule, ScramLoginModule, or sasl.oauthbearer.method=oidc", module)
	case strings.EqualFold(options["tokenauth"], "true"):
		return errors.New("delegation tokens (tokenauth) are not supported: use a SCRAM user")
	case user == "" || password == "":
		return errors.New(`needs a username and a password; if they are on the next lines, end each line before with \ and use the Java dialect`)
	case a.Username != "" && a.Username != user || a.Password != "" && a.Password != password:
		return errors.New("contradicts sasl.username or sasl.password: keep one")
	}
	if a.Username, a.Password = user, password; !placeholder.MatchString(s.jaas) && (placeholder.MatchString(user) || placeholder.MatchString(password)) {
		s.warn(s.entry("sasl.jaas.config"), unfilled)
	}
	return nil
}
