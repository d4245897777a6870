package admin

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/semel/semel/internal/cluster"
	"github.com/semel/semel/protocol"
)

// safeReplicas is the least that survives one broker's loss without losing writes or refusing them.
const safeReplicas = 3

func (d *doctor) checkBrokers(ctx context.Context) {
	count := fmt.Sprintf("%d live", len(d.cluster.Brokers))
	if len(d.cluster.Brokers) < safeReplicas {
		d.report(Warning, "brokers", "cluster", count+": losing one stops writes or loses them", "run at least three brokers")
	} else {
		d.report(OK, "brokers", "cluster", count, "")
	}
	var first *protocol.APIVersionsResponse
	for _, b := range d.cluster.Brokers {
		subject := fmt.Sprint("broker ", b.ID)
		if versions, err := d.versions(ctx, b.ID); err != nil {
			d.unknown("version", subject, err, "access to the broker")
		} else {
			if first == nil {
				first = versions
			}
			d.judgeVersion(subject, versions, first)
		}
		if s, err := d.settings(ctx, d.kafka.Broker(b.ID), brokerResource, strconv.Itoa(int(b.ID))); err != nil {
			d.unknown("settings", subject, err, "DescribeConfigs on the cluster")
		} else {
			d.brokerSettings = s
			d.judgeVerification(subject, s)
			d.judgeMaxTimeout(subject, s)
		}
	}
	if first != nil {
		d.judgeTransactionVersion(first)
	}
}

func (d *doctor) versions(ctx context.Context, broker int32) (*protocol.APIVersionsResponse, error) {
	ctx, cancel := d.briefly(ctx)
	defer cancel()
	req := &protocol.APIVersionsRequest{ClientSoftwareName: d.kafka.Config.SoftwareName, ClientSoftwareVersion: d.kafka.Config.SoftwareVersion}
	return retry(ctx, d.Client, func() (*protocol.APIVersionsResponse, error) {
		resp, err := cluster.Call(ctx, d.kafka.Broker(broker), req)
		if err != nil {
			return nil, err
		}
		return resp, resp.ErrorCode.Err()
	})
}

// judgeVersion goes by the requests that a broker speaks, since it does not tell its release.
func (d *doctor) judgeVersion(subject string, versions, first *protocol.APIVersionsResponse) {
	speaks := func(key protocol.APIKey, version int16) bool {
		return slices.ContainsFunc(versions.APIKeys, func(v protocol.APIVersionsResponseAPIVersion) bool {
			return v.APIKey == int16(key) && v.MaxVersion >= version
		})
	}
	switch {
	case !slices.Equal(versions.APIKeys, first.APIKeys):
		d.report(Warning, "version", subject, "speaks other requests than the first broker", "finish the upgrade, so that all run one release")
	case speaks(protocol.EndTxn, 5):
		d.report(OK, "version", subject, "Kafka 4.0 or later", "")
	case speaks(protocol.DescribeTransactions, 0):
		d.report(OK, "version", subject, "Kafka 3.x", "")
	default:
		d.report(Warning, "version", subject, "older than Kafka 3.0: it cannot show its transactions", "upgrade to Kafka 4.0 or later")
	}
}

func (d *doctor) judgeTransactionVersion(versions *protocol.APIVersionsResponse) {
	var level int16
	for _, feature := range versions.FinalizedFeatures {
		if feature.Name == "transaction.version" {
			level = feature.MaxVersionLevel
		}
	}
	if level >= 2 {
		d.report(OK, "transaction.version", "cluster", strconv.Itoa(int(level)), "")
		return
	}
	d.report(Warning, "transaction.version", "cluster", fmt.Sprintf("%d: a delayed request from another client can land in its next transaction", level),
		"on Kafka 4.0 or later, run kafka-features.sh upgrade --feature transaction.version=2")
}

func (d *doctor) judgeVerification(subject string, s settings) {
	const name = "transaction.partition.verification.enable"
	switch s[name] {
	case "true":
		d.report(OK, "verification", subject, name+" is on", "")
	case "false":
		d.report(Warning, "verification", subject, name+" is off: a late write can leave a transaction hanging", "set it to true")
	default:
		d.report(Unknown, "verification", subject, "the broker does not show "+name+"; before Kafka 3.6, a late write can leave a transaction hanging",
			"run Kafka 3.6 or later with it on")
	}
}

func (d *doctor) judgeMaxTimeout(subject string, s settings) {
	const name, fix = "transaction.max.timeout.ms", "set it between 80000 and 900000, unless two-phase commits need more"
	const defaultTimeout = 80 * time.Second // what a txn.Producer asks for
	ms, err := s.number(name)
	limit := time.Duration(ms) * time.Millisecond
	d.maxTimeout = max(d.maxTimeout, limit)
	switch detail := fmt.Sprintf("%s is %v", name, limit); {
	case err != nil:
		d.unknown("timeout", subject, err, "")
	case limit < defaultTimeout:
		d.report(Warning, "timeout", subject, detail+": a producer with the default timeout cannot start", fix)
	case limit > 15*time.Minute:
		d.report(Warning, "timeout", subject, detail+": one crashed producer can stall readers for that long", fix)
	default:
		d.report(OK, "timeout", subject, detail, "")
	}
}
