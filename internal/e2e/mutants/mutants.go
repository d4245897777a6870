// Package mutants breaks the client on purpose, to show that the tests can fail. Each
// break is a replacement of source text, applied with go test -overlay, so the client
// itself has no switch for it.
package mutants

// mutant replaces the one occurrence of from, in a file of the root module, with to.
// workload is the one that the simulation tries it on.
type mutant struct{ name, workload, file, from, to string }

var mutants = []mutant{
	{
		"reuse a failed batch's sequence", "idempotent", "internal/send/partition.go",
		"part.topic.producer.retire(b.identity)", "part.window.next = b.sequence",
	},
	{
		"renumber a batch on retry", "idempotent", "internal/send/window.go",
		"if b.identity == nil {\n\t\tif w.identity", "if b.identity == nil || b.inDoubt && current != nil {\n\t\tif w.identity",
	},
	{
		"report a batch in doubt as not written", "idempotent", "internal/send/window.go",
		"a.lost && !a.unsent || ", "",
	},
	{
		"take NOT_LEADER_OR_FOLLOWER for a refusal", "idempotent", "internal/send/window.go",
		"protocol.ErrInvalidTopicException, ", "protocol.ErrInvalidTopicException, protocol.ErrNotLeaderOrFollower, ",
	},
	{
		"pipeline before the first acknowledgement", "idempotent", "internal/send/window.go",
		"w.proven == nil || identity.ID != w.proven.ID || ", "",
	},
	{
		"do not wrap sequences", "idempotent", "internal/send/batch.go",
		"(sequence + n) & math.MaxInt32", "min(sequence+n, math.MaxInt32)",
	},
	{
		"commit despite a failed batch", "transactions", "internal/send/round.go",
		"r.failed(res.err)", "_ = res.err",
	},
	{
		"commit offsets of a partition that was lost and regained", "processors", "internal/transact/offsets.go",
		"_, err = member(tx.doomed, nil)\n\t\t\treturn err", "return nil",
	},
	{
		"commit despite a refused Send", "transactions", "internal/transact/tx.go",
		"return d, tx.Refuse(err)", "return d, err",
	},
	{
		"skip the epoch bump on classic", "transactions", "internal/transact/end.go",
		"tx.unanswered || tx.Round.Tainted()", "tx.Round.Tainted()",
	},
	{
		"share a prepared transaction's epoch", "two-phase", "internal/transact/end.go",
		"tx.Round.Tainted() || tx.token.Load() != nil", "tx.Round.Tainted()",
	},
	{
		"report an unanswered commit as aborted", "transactions", "internal/transact/decide.go",
		"return e.commit && e.inDoubt", "return false",
	},
	{
		"abort a prepared transaction when its caller stops waiting", "two-phase", "internal/transact/tx.go",
		" && (tx.token.Load() == nil || requested(reason))", "",
	},
	{
		"leave out the group generation", "processors", "internal/transact/offsets.go",
		"as.MemberID, as.InstanceID, as.Generation", `"", "", -1`,
	},
	{
		"ignore one partition's refused offset", "processors", "internal/transact/offsets.go",
		"s.check(codes, asked, ", "s.check(codes, asked[:1], ",
	},
	{
		"skip the rewind after an abort", "loops", "internal/read/claim.go",
		"k.consumer.rewind(g, later.start)", "_ = later",
	},
	{
		"move past a batch that no transaction took", "loops", "internal/read/poll.go",
		"c.move(g, p.Start)", "",
	},
	{
		"commit offsets of a partition that has gone", "processors", "internal/read/membership.go",
		"if g.Ended() {\n\t\t\t\treturn nil, errEnded(g)", "if false {\n\t\t\t\treturn nil, errEnded(g)",
	},
	{
		"fetch offsets without RequireStable", "processors", "internal/group/offsets.go",
		"RequireStable: stable", "RequireStable: false",
	},
	{
		"trust the order of the aborted list", "transactions", "internal/read/scan.go",
		"cmp.Compare(a.FirstOffset, b.FirstOffset)", "cmp.Compare(0, 0)",
	},
	{
		"commit the batch in hand on Close", "auto-commit", "internal/read/close.go",
		"\tmember := c.member\n", "\tc.settle()\n\tmember := c.member\n",
	},
	{
		"keep a rejected record's state changes", "processors", "internal/process/workspace.go",
		"for _, e := range ws.drafts {\n\t\te.drafted = false", "for _, e := range ws.drafts {\n\t\te.keep(span{})",
	},
	{
		"restore only to the last stable offset", "processors", "internal/process/restore.go",
		"r.client, newest, true)", "r.client, newest, false)",
	},
}
