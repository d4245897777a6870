// Pool is an HTTP service whose requests are concurrent transactions. Each writes a debit and a credit
// to the topic ledger: both or neither.
//
//	curl -d from=alice -d to=bob -d cents=250 localhost:8080/transfers
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"net/http"
	"strconv"
	"time"

	"github.com/semel/semel"
	"github.com/semel/semel/examples/internal/example"
	"github.com/semel/semel/txn"
)

var (
	id     = flag.String("id", "transfers-0", "this instance's name, from which the pool derives its transactional IDs")
	listen = flag.String("listen", "localhost:8080", "the `address` to serve on")
)

func main() { example.Main(run) }

func run(ctx context.Context, cluster semel.Cluster) error {
	pool, err := txn.NewPool(ctx, cluster, txn.Config{ID: *id}, 8)
	if err != nil {
		return err
	}
	defer example.Close(pool)

	failed := make(chan error, 1)
	routes := http.NewServeMux()
	routes.Handle("POST /transfers", transfers{pool, failed})
	server := &http.Server{Addr: *listen, Handler: routes, ReadTimeout: 10 * time.Second}
	go func() { failed <- server.ListenAndServe() }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		return server.Shutdown(context.WithoutCancel(ctx))
	}
}

type transfers struct {
	pool   *txn.Pool
	fenced chan<- error
}

func (t transfers) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	from, to := r.FormValue("from"), r.FormValue("to")
	cents, err := strconv.Atoi(r.FormValue("cents"))
	if err != nil || cents <= 0 || from == "" || to == "" {
		http.Error(w, "give from, to and a positive number of cents", http.StatusBadRequest)
		return
	}
	err = t.pool.Do(r.Context(), func(tx *txn.Tx) error {
		_, errDebit := tx.Send(r.Context(), entry(from, -cents))
		_, errCredit := tx.Send(r.Context(), entry(to, cents))
		return errors.Join(errDebit, errCredit)
	})
	if err == nil {
		w.WriteHeader(http.StatusCreated)
		return
	}
	log.Print(err)
	if errors.Is(err, semel.ErrUnknownOutcome) {
		http.Error(w, "the transfer may have been made: check the ledger before repeating it", http.StatusInternalServerError)
	} else {
		http.Error(w, "the transfer was not made", http.StatusServiceUnavailable)
	}
	if errors.Is(err, semel.ErrFenced) { // another instance has this one's ID
		select {
		case t.fenced <- err:
		default:
		}
	}
}

func entry(account string, cents int) semel.Message {
	return semel.Message{Topic: "ledger", Key: []byte(account), Value: []byte(strconv.Itoa(cents))}
}
