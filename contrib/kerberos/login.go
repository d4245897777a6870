package kerberos

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/jcmturner/gokrb5/v8/client"
	"github.com/jcmturner/gokrb5/v8/config"
	"github.com/jcmturner/gokrb5/v8/credentials"
	"github.com/jcmturner/gokrb5/v8/iana/nametype"
	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/types"
)

// A source reads credentials, without asking the KDC.
type source func(*config.Config) (login, error)

// login is a principal's credentials, good for fetching one ticket.
type login struct {
	*client.Client
	granting *ticket // from a credential cache; nil if the KDC must be asked for it
}

// noFAST skips a negotiation that Active Directory does not answer.
var noFAST = client.DisablePAFXFAST(true)

func fromPassword(principal, password string) source {
	return func(realms *config.Config) (login, error) {
		if password == "" {
			return login{}, errors.New("the password is empty")
		}
		name, realm := split(principal, realms)
		return checked(client.NewWithPassword(name, realm, password, realms, noFAST), nil)
	}
}

func fromKeytab(principal, path string) source {
	return func(realms *config.Config) (login, error) {
		data, err := os.ReadFile(path)
		if err != nil {
			return login{}, fmt.Errorf("reading the keytab: %w", err)
		}
		keys := keytab.New()
		if _, err := safely(func() (bool, error) { return true, keys.Unmarshal(data) }); err != nil {
			return login{}, fmt.Errorf("keytab %q: %w", path, errDamaged) // the parser's errors quote the keys
		}
		name, realm := split(principal, realms)
		for _, entry := range keys.Entries {
			if entry.Principal.String() == name+"@"+realm {
				return checked(client.NewWithKeytab(name, realm, keys, realms, noFAST), nil)
			}
		}
		return login{}, fmt.Errorf("keytab %q has no key for %q", path, name+"@"+realm)
	}
}

func fromCache(name string) source {
	return func(realms *config.Config) (login, error) {
		path := strings.TrimPrefix(name, "FILE:")
		cache, err := safely(func() (*credentials.CCache, error) { return credentials.LoadCCache(path) })
		if err != nil {
			return login{}, fmt.Errorf("credential cache %q, which must be a file made by kinit: %w", name, err)
		}
		entry, ok := cache.GetEntry(grantingService(cache.GetClientRealm()))
		if !ok || time.Now().After(entry.EndTime) {
			return login{}, fmt.Errorf("credential cache %q has no login, or it has expired: run kinit", name)
		}
		granting := &ticket{key: entry.Key}
		c, err := client.NewFromCCache(cache, realms, noFAST)
		if err = cmp.Or(err, granting.Unmarshal(entry.Ticket)); err != nil {
			return login{}, fmt.Errorf("credential cache %q: %w", name, err)
		}
		return checked(c, granting)
	}
}

func split(principal string, realms *config.Config) (name, realm string) {
	name, realm, _ = strings.Cut(principal, "@")
	return name, cmp.Or(realm, realms.LibDefaults.DefaultRealm)
}

func checked(c *client.Client, granting *ticket) (login, error) {
	if _, err := c.IsConfigured(); err != nil {
		return login{}, fmt.Errorf("principal %q in realm %q: %w", c.Credentials.UserName(), c.Credentials.Realm(), err)
	}
	return login{c, granting}, nil
}

func grantingService(realm string) types.PrincipalName {
	return types.PrincipalName{NameType: nametype.KRB_NT_SRV_INST, NameString: []string{"krbtgt", realm}}
}

// fetch gets a ticket for a service. Client.GetServiceTicket would too, but it hides
// when the ticket expires.
func (l login) fetch(service, host string) (t ticket, err error) {
	defer l.Destroy() // a referral starts a goroutine
	realm := l.Credentials.Realm()
	if t, err = l.grantingTicket(); err != nil {
		return t, fmt.Errorf("logging in as %s@%s: %w", l.Credentials.UserName(), realm, err)
	}
	if foreign := l.Config.ResolveRealm(host); foreign != "" && foreign != realm {
		if t, err = l.trade(t, realm, grantingService(foreign)); err != nil {
			return t, err
		}
		realm = foreign
	}
	return l.trade(t, realm, types.PrincipalName{NameType: nametype.KRB_NT_PRINCIPAL, NameString: []string{service, host}})
}

func (l login) grantingTicket() (ticket, error) {
	if l.granting != nil {
		return *l.granting, nil
	}
	request, err := messages.NewASReqForTGT(l.Credentials.Realm(), l.Config, l.Credentials.CName())
	if err != nil {
		return ticket{}, err
	}
	reply, err := l.ASExchange(l.Credentials.Realm(), request, 0)
	return ticket{Ticket: reply.Ticket, key: reply.DecryptedEncPart.Key}, err
}

func (l login) trade(granting ticket, realm string, service types.PrincipalName) (ticket, error) {
	_, reply, err := l.TGSREQGenerateAndExchange(service, realm, granting.Ticket, granting.key, false)
	if err != nil {
		return ticket{}, fmt.Errorf("getting a ticket for %s@%s: %w", service.PrincipalNameString(), realm, err)
	}
	return ticket{
		Ticket: reply.Ticket, key: reply.DecryptedEncPart.Key,
		holder:  credentials.NewFromPrincipalName(l.Credentials.CName(), l.Credentials.Realm()),
		renewAt: time.Now().Add(time.Until(reply.DecryptedEncPart.EndTime) / 5 * 4),
	}, nil
}
