package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/semel/semel/admin"
)

func (a *app) doctor() *cobra.Command {
	cmd := &cobra.Command{
		Use: "doctor", Short: "Check that a cluster, its topics and a group are fit for exactly-once work",
		Long: "Check the brokers, the internal and the named topics, the group's lag against retention, and open transactions.\n" +
			"It exits with 3 if it finds a problem, or else with 4 if something could not be checked.",
		Example: "  semel doctor --group fx-converter --topic payments,payments-eur",
	}
	group, topics := groupFlags(cmd)
	return a.adminAction(cmd, func(ctx context.Context, c *admin.Client, _ []string) error {
		findings, err := ask(ctx, a, func(ctx context.Context) ([]admin.Finding, error) { return c.Doctor(ctx, *group, *topics...) })
		if err != nil {
			return err
		}
		count := map[admin.Verdict]int{}
		var rows []admin.Finding
		for _, f := range findings {
			count[f.Verdict]++
			if rows = append(rows, f); f.Fix != "" && !a.json {
				rows = append(rows, admin.Finding{Verdict: " ", Check: " ", Subject: " ", Detail: "fix: " + f.Fix})
			}
		}
		err = show(a, rows, "VERDICT,CHECK,SUBJECT,DETAIL", func(f admin.Finding) []string { return []string{string(f.Verdict), f.Check, f.Subject, f.Detail} })
		summary := fmt.Errorf("problems: %d, unknown: %d, warnings: %d", count[admin.Problem], count[admin.Unknown], count[admin.Warning])
		switch {
		case err == nil && count[admin.Problem] > 0:
			return exitError{summary, exitFound}
		case err == nil && count[admin.Unknown] > 0:
			return exitError{summary, exitUnknown}
		}
		return err
	})
}
