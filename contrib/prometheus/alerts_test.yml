# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: only aborts that nobody asked for count
    interval: 1m
    input_series:
      - {series: 'semel_transaction_commits_total{client="sick"}', values: 0+80x20}
      - {series: 'semel_transaction_aborts_total{client="sick",cause="timeout"}', values: 0+10x20}
      - {series: 'semel_transaction_aborts_total{client="sick",cause="error"}', values: 0+10x20}
      - {series: 'semel_transaction_commits_total{client="picky"}', values: 0+50x20}
      - {series: 'semel_transaction_aborts_total{client="picky",cause="requested"}', values: 0+49x20}
      - {series: 'semel_transaction_aborts_total{client="picky",cause="timeout"}', values: 0+1x20}
      - {series: 'semel_transaction_commits_total{client="idle"}', values: 5x20}
      - {series: 'semel_transaction_aborts_total{client="idle",cause="timeout"}', values: 5x20}
    alert_rule_test:
      - {alertname: SemelTransactionsAborting, eval_time: 5m}
      - alertname: SemelTransactionsAborting
        eval_time: 20m
        exp_alerts:
          - exp_labels: {client: sick, severity: warning}
            exp_annotations:
              summary: sick aborts 20% of its transactions
              action: See the cause label of semel_transaction_aborts_total, and the client's log.

  - name: slow transactions, and one that stays open
    interval: 1m
    input_series:
      - {series: 'semel_transaction_commits_total{client="slow"}', values: 0+6x20}
      - {series: 'semel_transaction_aborts_total{client="slow",cause="timeout"}', values: 0x20}
      - {series: 'semel_transaction_seconds_total{client="slow"}', values: 0+48x20}
      - {series: 'semel_transaction_commits_total{client="busy"}', values: 0+600x20}
      - {series: 'semel_transaction_aborts_total{client="busy",cause="timeout"}', values: 0x20}
      - {series: 'semel_transaction_seconds_total{client="busy"}', values: 0+59x20}
      - {series: 'semel_transaction_open_seconds{client="stuck"}', values: 0+60x20}
    alert_rule_test:
      - alertname: SemelTransactionsSlow
        eval_time: 20m
        exp_alerts:
          - exp_labels: {client: slow, severity: warning}
            exp_annotations:
              summary: The transactions of slow take 8s on average
              action: Its readers wait that long. Check the brokers with semel doctor, and the work done inside transactions.
      - {alertname: SemelTransactionOpenTooLong, eval_time: 2m}
      - alertname: SemelTransactionOpenTooLong
        eval_time: 3m
        exp_alerts:
          - exp_labels: {client: stuck, severity: critical}
            exp_annotations:
              summary: A transaction of stuck has been open for 3m 0s
              action: Its log names what it is waiting for; semel txn describe shows the coordinator's view.

  - name: of a stuck, a moving, an idle and a paused partition, only the first alerts
    interval: 1m
    input_series:
      - {series: 'semel_consumer_last_stable_offset{client="c",topic="t",partition="0"}', values: 7x10}
      - {series: 'semel_consumer_unstable_offsets{client="c",topic="t",partition="0"}', values: 1+9x10}
      - {series: 'semel_consumer_paused{client="c",topic="t",partition="0"}', values: 0x10}
      - {series: 'semel_consumer_last_stable_offset{client="c",topic="t",partition="1"}', values: 0+100x10}
      - {series: 'semel_consumer_unstable_offsets{client="c",topic="t",partition="1"}', values: 40x10}
      - {series: 'semel_consumer_paused{client="c",topic="t",partition="1"}', values: 0x10}
      - {series: 'semel_consumer_last_stable_offset{client="c",topic="t",partition="2"}', values: 7x10}
      - {series: 'semel_consumer_unstable_offsets{client="c",topic="t",partition="2"}', values: 0x10}
      - {series: 'semel_consumer_paused{client="c",topic="t",partition="2"}', values: 0x10}
      - {series: 'semel_consumer_last_stable_offset{client="c",topic="t",partition="3"}', values: 7x10}
      - {series: 'semel_consumer_unstable_offsets{client="c",topic="t",partition="3"}', values: 40x10}
      - {series: 'semel_consumer_paused{client="c",topic="t",partition="3"}', values: 1x10}
    alert_rule_test:
      - {alertname: SemelStableOffsetStuck, eval_time: 2m}
      - alertname: SemelStableOffsetStuck
        eval_time: 10m
        exp_alerts:
          - exp_labels: {client: c, topic: t, partition: "0", severity: critical}
            exp_annotations:
              summary: An open transaction holds c back on t-0
              action: semel lag names the transaction; semel txn find-hanging says whether it will ever end.
