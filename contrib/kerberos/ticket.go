package kerberos

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/jcmturner/gokrb5/v8/client"
	"github.com/jcmturner/gokrb5/v8/credentials"
	"github.com/jcmturner/gokrb5/v8/gssapi"
	"github.com/jcmturner/gokrb5/v8/iana/keyusage"
	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/spnego"
	"github.com/jcmturner/gokrb5/v8/types"
	"golang.org/x/sync/singleflight"

	"github.com/semel/semel"
)

type ticket struct {
	messages.Ticket
	key     types.EncryptionKey
	holder  *credentials.Credentials
	renewAt time.Time
}

// wallet keeps a ticket for each broker.
type wallet struct {
	service  string
	load     func() (login, error)
	tickets  sync.Map // host → ticket
	fetching singleflight.Group
}

func (w *wallet) ticket(ctx context.Context, host string) (ticket, error) {
	fetch := func() (ticket, error) {
		if kept, ok := w.tickets.Load(host); ok && time.Now().Before(kept.(ticket).renewAt) {
			return kept.(ticket), nil
		}
		l, err := w.load()
		if err != nil {
			return ticket{}, err
		}
		t, err := l.fetch(w.service, host)
		if err == nil {
			w.tickets.Store(host, t)
		}
		return t, err
	}
	// gokrb5 takes no context, but gives up on a KDC after five seconds.
	select {
	case result := <-w.fetching.DoChan(host, func() (any, error) { return safely(fetch) }): //nolint:forbidigo // singleflight's signature
		return result.Val.(ticket), result.Err
	case <-ctx.Done():
		return ticket{}, fmt.Errorf("the KDC has not answered: %w", ctx.Err())
	}
}

// exchange is RFC 4752's: present the ticket, then answer the broker's offer of security layers.
func (t ticket) exchange() semel.SASLStep {
	presented := false
	return func(challenge []byte) ([]byte, bool, error) {
		if presented {
			answer, err := t.chooseNoLayer(challenge)
			return answer, true, err
		}
		presented = true
		token, err := spnego.NewKRB5TokenAPREQ(&client.Client{Credentials: t.holder}, t.Ticket, t.key, []int{gssapi.ContextFlagInteg}, nil)
		if err != nil {
			return nil, false, err
		}
		request, err := token.Marshal()
		return request, false, err
	}
}

// chooseNoLayer also authenticates the broker: only the service can sign with the ticket's key.
func (t ticket) chooseNoLayer(challenge []byte) ([]byte, error) {
	const noLayer = 1
	var offer gssapi.WrapToken
	if err := offer.Unmarshal(challenge, true); err != nil {
		return nil, fmt.Errorf("the broker's answer is not an RFC 4121 token (its keys must be AES): %w", err)
	}
	if signed, _ := offer.Verify(t.key, keyusage.GSSAPI_ACCEPTOR_SEAL); !signed { // the error quotes the right signature
		return nil, fmt.Errorf("the broker did not prove that it is %s", t.SName.PrincipalNameString())
	}
	if len(offer.Payload) != 4 || offer.Payload[0]&noLayer == 0 {
		return nil, errors.New("the broker demands a GSSAPI security layer, which Kafka does not use")
	}
	choice, err := gssapi.NewInitiatorWrapToken([]byte{noLayer, 0, 0, 0}, t.key)
	if err != nil {
		return nil, err
	}
	return choice.Marshal()
}
