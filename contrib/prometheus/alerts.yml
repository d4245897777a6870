groups:
  - name: semel
    rules:
      - alert: SemelTransactionsAborting
        # Aborts that the program asked for are its own business.
        expr: |
          sum without (cause) (rate(semel_transaction_aborts_total{cause!="requested"}[5m]))
            / (rate(semel_transaction_commits_total[5m]) + sum without (cause) (rate(semel_transaction_aborts_total[5m])))
            > 0.05
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.client }} aborts {{ $value | humanizePercentage }} of its transactions"
          action: "See the cause label of semel_transaction_aborts_total, and the client's log."

      - alert: SemelTransactionsSlow
        expr: |
          rate(semel_transaction_seconds_total[5m])
            / (rate(semel_transaction_commits_total[5m]) + sum without (cause) (rate(semel_transaction_aborts_total[5m])))
            > 5
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "The transactions of {{ $labels.client }} take {{ $value | humanizeDuration }} on average"
          action: "Its readers wait that long. Check the brokers with semel doctor, and the work done inside transactions."

      - alert: SemelTransactionOpenTooLong
        expr: semel_transaction_open_seconds > 120
        labels:
          severity: critical
        annotations:
          summary: "A transaction of {{ $labels.client }} has been open for {{ $value | humanizeDuration }}"
          action: "Its log names what it is waiting for; semel txn describe shows the coordinator's view."

      - alert: SemelStableOffsetStuck
        # Longer than the default transaction timeout, which ends the transaction of a crashed producer.
        expr: |
          semel_consumer_unstable_offsets > 0
            and changes(semel_consumer_last_stable_offset[2m]) == 0
            and semel_consumer_paused == 0
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: "An open transaction holds {{ $labels.client }} back on {{ $labels.topic }}-{{ $labels.partition }}"
          action: "semel lag names the transaction; semel txn find-hanging says whether it will ever end."
