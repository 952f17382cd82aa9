# Alerts for Tierce. Each has an entry in docs/runbook.md.
# They expect a scrape at least every 30 s, and TierceDown expects the job to be named "tierce".
# A cause is an annotation, because a label that changes would restart the alert.
groups:
  - name: tierce
    rules:
      # Each read counts in exactly one of these.
      - record: space:tierce_reads:rate2m
        expr: |
          rate(tierce_l1_hits_total[2m]) + rate(tierce_l2_hits_total[2m])
          + rate(tierce_origin_answers_total[2m]) + rate(tierce_filtered_total[2m])
          + rate(tierce_fallbacks_total[2m]) + rate(tierce_errors_total[2m])
          + rate(tierce_misses_total[2m])

      - alert: TierceDown
        expr: up{job="tierce"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer."
          runbook: docs/runbook.md#tiercedown

      - alert: TierceReadsFailing
        expr: rate(tierce_errors_total[2m]) / space:tierce_reads:rate2m > 0.01
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Over 1% of the reads of {{ $labels.space }} fail on {{ $labels.instance }}."
          cause: &space_cause >-
            {{ range printf "tierce_space_info{instance=%q, space=%q, cause!=''}" $labels.instance $labels.space | query -}}
            Loads of {{ .Labels.space }} from {{ .Labels.origin }} fail: {{ .Labels.cause }}.
            {{ end }}
          runbook: docs/runbook.md#tiercereadsfailing

      - alert: TierceRedisDown
        expr: tierce_redis_up == 0 or tierce_redis_breaker_open > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot use {{ $labels.shard }}, or a part of it."
          runbook: docs/runbook.md#tierceredisdown

      # In cache-only mode, which is 2, nothing tries the database, so its breaker cannot close.
      - alert: TierceOriginFailing
        expr: |
          tierce_origin_breaker_open > 0 unless on (instance) tierce_mode == 2
          or (rate(tierce_origin_failures_total[2m]) + rate(tierce_origin_timeouts_total[2m]))
            / rate(tierce_origin_loads_total[2m]) > 0.1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Loads from {{ $labels.origin }} fail on {{ $labels.instance }}."
          cause: >-
            {{ range printf "tierce_space_info{instance=%q, origin=%q, cause!=''}" $labels.instance $labels.origin | query -}}
            Loads of {{ .Labels.space }} from {{ .Labels.origin }} fail: {{ .Labels.cause }}.
            {{ end }}
          runbook: docs/runbook.md#tierceoriginfailing

      - alert: TierceOutboxStuck
        expr: tierce_outbox_age_seconds > 30
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Invalidations from {{ $labels.instance }} are not reaching {{ $labels.shard }}."
          runbook: docs/runbook.md#tierceoutboxstuck

      - alert: TierceFeedLapsed
        expr: tierce_feed_lapsed > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No feed from the database vouches for {{ $labels.space }} on {{ $labels.instance }}."
          runbook: docs/runbook.md#tiercefeedlapsed

      - alert: TierceLoadsFailing
        expr: |
          (rate(tierce_load_failures_total[2m]) + rate(tierce_load_timeouts_total[2m]))
            / rate(tierce_loads_total[2m]) > 0.1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Over 10% of the loads of {{ $labels.space }} fail on {{ $labels.instance }}."
          cause: *space_cause
          runbook: docs/runbook.md#tierceloadsfailing

      - alert: TierceLoadsSlow
        expr: tierce_loads_slow > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Loads of {{ $labels.space }} are slow on {{ $labels.instance }}."
          cause: >-
            {{ range printf "rate(tierce_load_latency_seconds_sum{instance=%q, space=%q}[5m]) / rate(tierce_load_latency_seconds_count[5m])" $labels.instance $labels.space | query -}}
            They take {{ .Value | humanizeDuration }}.
            {{ end }}
          runbook: docs/runbook.md#tierceloadsslow

      - alert: TierceStaleAnswers
        expr: |
          (rate(tierce_stale_total[2m]) + rate(tierce_fallbacks_total[2m]))
            / space:tierce_reads:rate2m > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Over 5% of the answers of {{ $labels.space }} are stale or fallbacks on {{ $labels.instance }}."
          cause: *space_cause
          runbook: docs/runbook.md#tiercestaleanswers

      - alert: TierceUnconfirmed
        expr: |
          tierce_unconfirmed_seconds > ignoring (shard) group_left tierce_max_lag_seconds
          and tierce_redis_up == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is further behind the log of {{ $labels.shard }} than max_lag."
          runbook: docs/runbook.md#tierceunconfirmed

      - alert: TierceInvalidationsLate
        expr: |
          1 - rate(tierce_invalidation_lag_seconds_bucket{le="1.024"}[5m])
            / ignoring (le) rate(tierce_invalidation_lag_seconds_count[5m]) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Over 5% of invalidations take more than a second to reach {{ $labels.instance }}."
          runbook: docs/runbook.md#tierceinvalidationslate

      - alert: TierceRedisSlow
        expr: |
          1 - rate(tierce_redis_latency_seconds_bucket{le="0.032"}[5m])
            / ignoring (le) rate(tierce_redis_latency_seconds_count[5m]) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Over 5% of the requests from {{ $labels.instance }} to {{ $labels.shard }} take more than 32 ms."
          runbook: docs/runbook.md#tierceredisslow

      - alert: TierceRedisLostWrites
        expr: increase(tierce_eras_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.shard }} came back empty or without some writes, as seen by {{ $labels.instance }}."
          runbook: docs/runbook.md#tierceredislostwrites

      - alert: TierceOutboxCollapsed
        expr: increase(tierce_outbox_collapses_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The outbox of {{ $labels.instance }} filled up, and became a clear."
          runbook: docs/runbook.md#tierceoutboxcollapsed

      - alert: TierceFeedHoldsWal
        expr: tierce_feed_wal_held_bytes > 512 * 1024 * 1024
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.origin }} keeps over 512 MiB of WAL for the feed of {{ $labels.instance }}."
          runbook: docs/runbook.md#tiercefeedholdswal

      - alert: TierceFeedClears
        expr: increase(tierce_feed_clears_total{cause!="rule"}[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The feed from {{ $labels.origin }} keeps clearing spaces. The cause: {{ $labels.cause }}."
          runbook: docs/runbook.md#tiercefeedclears

      - alert: TierceOriginOverloaded
        expr: tierce_degraded > 0 or tierce_loads_overdue / tierce_max_loads > 0.5
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.origin }} cannot keep up with {{ $labels.instance }}."
          cause: >-
            {{ range printf "tierce_space_info{instance=%q, origin=%q} and ignoring (origin, cause) tierce_loads_slow + tierce_loads_failing > 0" $labels.instance $labels.origin | query -}}
            Loads of {{ .Labels.space }} {{ with .Labels.cause }}fail: {{ . }}{{ else }}are slow{{ end }}.
            {{ end }}
          runbook: docs/runbook.md#tierceoriginoverloaded

      - alert: TierceMemoryTooSmall
        expr: |
          rate(tierce_evictions_total[5m])
            / sum without (space) (space:tierce_reads:rate2m) > 0.2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} evicts a copy for every five reads, or more."
          runbook: docs/runbook.md#tiercememorytoosmall

      - alert: TierceConnectionsRefused
        expr: increase(tierce_sidecar_connections_refused_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} turns clients away."
          runbook: docs/runbook.md#tierceconnectionsrefused

      - alert: TierceModeSet
        expr: tierce_mode_left_seconds > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has been in a mode set by hand for over 15 minutes."
          runbook: docs/runbook.md#tiercemodeset

      - alert: TierceUnannouncedChanges
        expr: |
          sum without (instance) (rate(tierce_unannounced_changes_total[15m]))
            / sum without (instance) (rate(tierce_reloads_total[15m])) > 0.01
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the reloads of {{ $labels.space }} find a change that nobody announced."
          runbook: docs/runbook.md#tierceunannouncedchanges
