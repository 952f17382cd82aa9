# promtool test rules alerts_test.yml
# In each case "sick" must fire the alert, and "well", which stays under its threshold, must not.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: TierceDown
    interval: 1m
    input_series:
      - {series: 'up{job="tierce", instance="sick"}', values: 0x20}
      - {series: 'up{job="tierce", instance="well"}', values: 1 1 0 1x17}
    alert_rule_test:
      - {eval_time: 0m, alertname: TierceDown, exp_alerts: []}
      - eval_time: 18m
        alertname: TierceDown
        exp_alerts:
          - exp_labels: {severity: critical, instance: sick, job: tierce}
            exp_annotations:
              summary: sick does not answer.
              runbook: docs/runbook.md#tiercedown

  - name: TierceReadsFailing
    interval: 1m
    input_series:
      - {series: 'tierce_space_info{instance="sick", space="orders", origin="main", cause="no such table"}', values: 1x20}
      - {series: 'tierce_l1_hits_total{instance="sick", space="orders"}', values: 0+5880x20}
      - {series: 'tierce_l2_hits_total{instance="sick", space="orders"}', values: 0+0x20}
      - {series: 'tierce_origin_answers_total{instance="sick", space="orders"}', values: 0+0x20}
      - {series: 'tierce_filtered_total{instance="sick", space="orders"}', values: 0+0x20}
      - {series: 'tierce_fallbacks_total{instance="sick", space="orders"}', values: 0+0x20}
      - {series: 'tierce_errors_total{instance="sick", space="orders"}', values: 0+120x20}
      - {series: 'tierce_misses_total{instance="sick", space="orders"}', values: 0+0x20}
      - {series: 'tierce_l1_hits_total{instance="well", space="orders"}', values: 0+5970x20}
      - {series: 'tierce_l2_hits_total{instance="well", space="orders"}', values: 0+0x20}
      - {series: 'tierce_origin_answers_total{instance="well", space="orders"}', values: 0+0x20}
      - {series: 'tierce_filtered_total{instance="well", space="orders"}', values: 0+0x20}
      - {series: 'tierce_fallbacks_total{instance="well", space="orders"}', values: 0+0x20}
      - {series: 'tierce_errors_total{instance="well", space="orders"}', values: 0+30x20}
      - {series: 'tierce_misses_total{instance="well", space="orders"}', values: 0+0x20}
    alert_rule_test:
      - {eval_time: 1m, alertname: TierceReadsFailing, exp_alerts: []}
      - eval_time: 18m
        alertname: TierceReadsFailing
        exp_alerts:
          - exp_labels: {severity: critical, instance: sick, space: orders}
            exp_annotations:
              summary: Over 1% of the reads of orders fail on sick.
              cause: "Loads of orders from main fail: no such table. "
              runbook: docs/runbook.md#tiercereadsfailing

  - name: TierceRedisDown
    interval: 1m
    input_series:
      - {series: 'tierce_redis_up{instance="sick", shard="one"}', values: 0x20}
      - {series: 'tierce_redis_up{instance="sick-too", shard="one"}', values: 1x20}
      - {series: 'tierce_redis_breaker_open{instance="sick-too", shard="one"}', values: 1x20}
      - {series: 'tierce_redis_up{instance="well", shard="one"}', values: 1 1 0 1x17}
      - {series: 'tierce_redis_breaker_open{instance="well", shard="one"}', values: 0x20}
    alert_rule_test:
      - {eval_time: 0m, alertname: TierceRedisDown, exp_alerts: []}
      - eval_time: 18m
        alertname: TierceRedisDown
        exp_alerts:
          - exp_labels: {severity: critical, instance: sick, shard: one}
            exp_annotations:
              summary: sick cannot use one, or a part of it.
              runbook: docs/runbook.md#tierceredisdown
          - exp_labels: {severity: critical, instance: sick-too, shard: one}
            exp_annotations:
              summary: sick-too cannot use one, or a part of it.
              runbook: docs/runbook.md#tierceredisdown

  - name: TierceOriginFailing
    interval: 1m
    input_series:
      - {series: 'tierce_space_info{instance="sick", space="users", origin="main"}', values: 1x20}
      - {series: 'tierce_origin_breaker_open{instance="not-trying", origin="main"}', values: 1x20}
      - {series: 'tierce_mode{instance="not-trying"}', values: 2x20}
      - {series: 'tierce_space_info{instance="sick", space="orders", origin="main", cause="no such table"}', values: 1x20}
      - {series: 'tierce_origin_failures_total{instance="sick", origin="main"}', values: 0+60x20}
      - {series: 'tierce_origin_timeouts_total{instance="sick", origin="main"}', values: 0+60x20}
      - {series: 'tierce_origin_loads_total{instance="sick", origin="main"}', values: 0+600x20}
      - {series: 'tierce_origin_breaker_open{instance="sick-too", origin="main"}', values: 1x20}
      - {series: 'tierce_origin_failures_total{instance="well", origin="main"}', values: 0+15x20}
      - {series: 'tierce_origin_timeouts_total{instance="well", origin="main"}', values: 0+15x20}
      - {series: 'tierce_origin_loads_total{instance="well", origin="main"}', values: 0+600x20}
      - {series: 'tierce_origin_breaker_open{instance="well", origin="main"}', values: 0x20}
    alert_rule_test:
      - {eval_time: 0m, alertname: TierceOriginFailing, exp_alerts: []}
      - eval_time: 18m
        alertname: TierceOriginFailing
        exp_alerts:
          - exp_labels: {severity: critical, instance: sick, origin: main}
            exp_annotations:
              summary: Loads from main fail on sick.
              cause: "Loads of orders from main fail: no such table. "
              runbook: docs/runbook.md#tierceoriginfailing
          - exp_labels: {severity: critical, instance: sick-too, origin: main}
            exp_annotations:
              summary: Loads from main fail on sick-too.
              cause: ""
              runbook: docs/runbook.md#tierceoriginfailing

  - name: TierceOutboxStuck
    interval: 1m
    input_series:
      - {series: 'tierce_outbox_age_seconds{instance="sick", shard="one"}', values: 0+60x20}
      - {series: 'tierce_outbox_age_seconds{instance="well", shard="one"}', values: 2x20}
    alert_rule_test:
      - {eval_time: 0m, alertname: TierceOutboxStuck, exp_alerts: []}
      - eval_time: 18m
        alertname: TierceOutboxStuck
        exp_alerts:
          - exp_labels: {severity: critical, instance: sick, shard: one}
            exp_annotations:
              summary: Invalidations from sick are not reaching one.
              runbook: docs/runbook.md#tierceoutboxstuck

  - name: TierceFeedLapsed
    interval: 1m
    input_series:
      - {series: 'tierce_feed_lapsed{instance="sick", space="orders"}', values: 0x14 1x5}
      - {series: 'tierce_feed_lapsed{instance="well", space="orders"}', values: 0x17 1 0}
    alert_rule_test:
      - {eval_time: 15m, alertname: TierceFeedLapsed, exp_alerts: []}
      - eval_time: 18m
        alertname: TierceFeedLapsed
        exp_alerts:
          - exp_labels: {severity: critical, instance: sick, space: orders}
            exp_annotations:
              summary: No feed from the database vouches for orders on sick.
              runbook: docs/runbook.md#tiercefeedlapsed

  - name: TierceLoadsFailing
    interval: 1m
    input_series:
      - {series: 'tierce_space_info{instance="sick", space="orders", origin="main", cause="no such table"}', values: 1x20}
      - {series: 'tierce_load_failures_total{instance="sick", space="orders"}', values: 0+60x20}
      - {series: 'tierce_load_timeouts_total{instance="sick", space="orders"}', values: 0+60x20}
      - {series: 'tierce_loads_total{instance="sick", space="orders"}', values: 0+600x20}
      - {series: 'tierce_load_failures_total{instance="well", space="orders"}', values: 0+15x20}
      - {series: 'tierce_load_timeouts_total{instance="well", space="orders"}', values: 0+15x20}
      - {series: 'tierce_loads_total{instance="well", space="orders"}', values: 0+600x20}
    alert_rule_test:
      - {eval_time: 1m, alertname: TierceLoadsFailing, exp_alerts: []}
      - eval_time: 18m
        alertname: TierceLoadsFailing
        exp_alerts:
          - exp_labels: {severity: warning, instance: sick, space: orders}
            exp_annotations:
              summary: Over 10% of the loads of orders fail on sick.
              cause: "Loads of orders from main fail: no such table. "
              runbook: docs/runbook.md#tierceloadsfailing

  - name: TierceLoadsSlow
    interval: 1m
    input_series:
      - {series: 'tierce_loads_slow{instance="sick", space="orders"}', values: 1x20}
      - {series: 'tierce_load_latency_seconds_sum{instance="sick", space="orders"}', values: 0+70x20}
      - {series: 'tierce_load_latency_seconds_count{instance="sick", space="orders"}', values: 0+100x20}
      - {series: 'tierce_loads_slow{instance="well", space="orders"}', values: 1 1 0x18}
    alert_rule_test:
      - {eval_time: 4m, alertname: TierceLoadsSlow, exp_alerts: []}
      - eval_time: 18m
        alertname: TierceLoadsSlow
        exp_alerts:
          - exp_labels: {severity: warning, instance: sick, space: orders}
            exp_annotations:
              summary: Loads of orders are slow on sick.
              cause: "They take 700ms. "
              runbook: docs/runbook.md#tierceloadsslow

  - name: TierceStaleAnswers
    interval: 1m
    input_series:
      - {series: 'tierce_l1_hits_total{instance="sick", space="orders"}', values: 0+5800x20}
      - {series: 'tierce_l2_hits_total{instance="sick", space="orders"}', values: 0+0x20}
      - {series: 'tierce_origin_answers_total{instance="sick", space="orders"}', values: 0+0x20}
      - {series: 'tierce_filtered_total{instance="sick", space="orders"}', values: 0+0x20}
      - {series: 'tierce_fallbacks_total{instance="sick", space="orders"}', values: 0+200x20}
      - {series: 'tierce_errors_total{instance="sick", space="orders"}', values: 0+0x20}
      - {series: 'tierce_misses_total{instance="sick", space="orders"}', values: 0+0x20}
      - {series: 'tierce_stale_total{instance="sick", space="orders"}', values: 0+200x20}
      - {series: 'tierce_l1_hits_total{instance="well", space="orders"}', values: 0+6000x20}
      - {series: 'tierce_l2_hits_total{instance="well", space="orders"}', values: 0+0x20}
      - {series: 'tierce_origin_answers_total{instance="well", space="orders"}', values: 0+0x20}
      - {series: 'tierce_filtered_total{instance="well", space="orders"}', values: 0+0x20}
      - {series: 'tierce_fallbacks_total{instance="well", space="orders"}', values: 0+0x20}
      - {series: 'tierce_errors_total{instance="well", space="orders"}', values: 0+0x20}
      - {series: 'tierce_misses_total{instance="well", space="orders"}', values: 0+0x20}
      - {series: 'tierce_stale_total{instance="well", space="orders"}', values: 0+200x20}
    alert_rule_test:
      - {eval_time: 4m, alertname: TierceStaleAnswers, exp_alerts: []}
      - eval_time: 18m
        alertname: TierceStaleAnswers
        exp_alerts:
          - exp_labels: {severity: warning, instance: sick, space: orders}
            exp_annotations:
              summary: Over 5% of the answers of orders are stale or fallbacks on sick.
              cause: ""
              runbook: docs/runbook.md#tiercestaleanswers

  - name: TierceUnconfirmed
    interval: 1m
    input_series:
      - {series: 'tierce_unconfirmed_seconds{instance="sick", shard="one"}', values: 8x20}
      - {series: 'tierce_max_lag_seconds{instance="sick"}', values: 5x20}
      - {series: 'tierce_redis_up{instance="sick", shard="one"}', values: 1x20}
      - {series: 'tierce_unconfirmed_seconds{instance="well", shard="one"}', values: 8x20}
      - {series: 'tierce_max_lag_seconds{instance="well"}', values: 10x20}
      - {series: 'tierce_redis_up{instance="well", shard="one"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 1m, alertname: TierceUnconfirmed, exp_alerts: []}
      - eval_time: 18m
        alertname: TierceUnconfirmed
        exp_alerts:
          - exp_labels: {severity: warning, instance: sick, shard: one}
            exp_annotations:
              summary: sick is further behind the log of one than max_lag.
              runbook: docs/runbook.md#tierceunconfirmed

  - name: TierceInvalidationsLate
    interval: 1m
    input_series:
      - {series: 'tierce_invalidation_lag_seconds_bucket{instance="sick", shard="one", le="1.024"}', values: 0+5400x20}
      - {series: 'tierce_invalidation_lag_seconds_count{instance="sick", shard="one"}', values: 0+6000x20}
      - {series: 'tierce_invalidation_lag_seconds_bucket{instance="well", shard="one", le="1.024"}', values: 0+5880x20}
      - {series: 'tierce_invalidation_lag_seconds_count{instance="well", shard="one"}', values: 0+6000x20}
    alert_rule_test:
      - {eval_time: 4m, alertname: TierceInvalidationsLate, exp_alerts: []}
      - eval_time: 18m
        alertname: TierceInvalidationsLate
        exp_alerts:
          - exp_labels: {severity: warning, instance: sick, shard: one}
            exp_annotations:
              summary: Over 5% of invalidations take more than a second to reach sick.
              runbook: docs/runbook.md#tierceinvalidationslate

  - name: TierceRedisSlow
    interval: 1m
    input_series:
      - {series: 'tierce_redis_latency_seconds_bucket{instance="sick", shard="one", le="0.032"}', values: 0+5400x20}
      - {series: 'tierce_redis_latency_seconds_count{instance="sick", shard="one"}', values: 0+6000x20}
      - {series: 'tierce_redis_latency_seconds_bucket{instance="well", shard="one", le="0.032"}', values: 0+5880x20}
      - {series: 'tierce_redis_latency_seconds_count{instance="well", shard="one"}', values: 0+6000x20}
    alert_rule_test:
      - {eval_time: 4m, alertname: TierceRedisSlow, exp_alerts: []}
      - eval_time: 18m
        alertname: TierceRedisSlow
        exp_alerts:
          - exp_labels: {severity: warning, instance: sick, shard: one}
            exp_annotations:
              summary: Over 5% of the requests from sick to one take more than 32 ms.
              runbook: docs/runbook.md#tierceredisslow

  - name: TierceRedisLostWrites
    interval: 1m
    input_series:
      - {series: 'tierce_eras_total{instance="sick", shard="one"}', values: 0x5 1x14}
      - {series: 'tierce_eras_total{instance="well", shard="one"}', values: 1x20}
    alert_rule_test:
      - eval_time: 18m
        alertname: TierceRedisLostWrites
        exp_alerts:
          - exp_labels: {severity: warning, instance: sick, shard: one}
            exp_annotations:
              summary: one came back empty or without some writes, as seen by sick.
              runbook: docs/runbook.md#tierceredislostwrites

  - name: TierceOutboxCollapsed
    interval: 1m
    input_series:
      - {series: 'tierce_outbox_collapses_total{instance="sick", shard="one"}', values: 0x5 1x14}
      - {series: 'tierce_outbox_collapses_total{instance="well", shard="one"}', values: 1x20}
    alert_rule_test:
      - eval_time: 18m
        alertname: TierceOutboxCollapsed
        exp_alerts:
          - exp_labels: {severity: warning, instance: sick, shard: one}
            exp_annotations:
              summary: The outbox of sick filled up, and became a clear.
              runbook: docs/runbook.md#tierceoutboxcollapsed

  - name: TierceFeedHoldsWal
    interval: 1m
    input_series:
      - {series: 'tierce_feed_wal_held_bytes{instance="sick", origin="main"}', values: 0+50000000x20}
      - {series: 'tierce_feed_wal_held_bytes{instance="well", origin="main"}', values: 0x15 900000000x4}
    alert_rule_test:
      - {eval_time: 14m, alertname: TierceFeedHoldsWal, exp_alerts: []}
      - eval_time: 18m
        alertname: TierceFeedHoldsWal
        exp_alerts:
          - exp_labels: {severity: warning, instance: sick, origin: main}
            exp_annotations:
              summary: main keeps over 512 MiB of WAL for the feed of sick.
              runbook: docs/runbook.md#tiercefeedholdswal

  - name: TierceFeedClears
    interval: 1m
    input_series:
      - {series: 'tierce_feed_clears_total{instance="sick", origin="main", cause="column"}', values: 0+2x20}
      - {series: 'tierce_feed_clears_total{instance="well", origin="main", cause="rule"}', values: 0+2x20}
      - {series: 'tierce_feed_clears_total{instance="well", origin="main", cause="schema"}', values: 0 5x19}
    alert_rule_test:
      - {eval_time: 14m, alertname: TierceFeedClears, exp_alerts: []}
      - eval_time: 18m
        alertname: TierceFeedClears
        exp_alerts:
          - exp_labels: {severity: warning, instance: sick, origin: main, cause: column}
            exp_annotations:
              summary: "The feed from main keeps clearing spaces. The cause: column."
              runbook: docs/runbook.md#tiercefeedclears

  - name: TierceOriginOverloaded
    interval: 1m
    input_series:
      - {series: 'tierce_loads_failing{instance="sick", space="orders"}', values: 1x20}
      - {series: 'tierce_loads_slow{instance="sick", space="orders"}', values: 0x20}
      - {series: 'tierce_space_info{instance="sick-too", space="orders", origin="main"}', values: 1x20}
      - {series: 'tierce_loads_failing{instance="sick-too", space="orders"}', values: 0x20}
      - {series: 'tierce_loads_slow{instance="sick-too", space="orders"}', values: 1x20}
      - {series: 'tierce_space_info{instance="sick", space="orders", origin="main", cause="no such table"}', values: 1x20}
      - {series: 'tierce_degraded{instance="sick", origin="main"}', values: 1x20}
      - {series: 'tierce_loads_overdue{instance="sick-too", origin="main"}', values: 12x20}
      - {series: 'tierce_max_loads{instance="sick-too", origin="main"}', values: 16x20}
      - {series: 'tierce_degraded{instance="well", origin="main"}', values: 0x20}
      - {series: 'tierce_loads_overdue{instance="well", origin="main"}', values: 2x20}
      - {series: 'tierce_max_loads{instance="well", origin="main"}', values: 16x20}
    alert_rule_test:
      - {eval_time: 1m, alertname: TierceOriginOverloaded, exp_alerts: []}
      - eval_time: 18m
        alertname: TierceOriginOverloaded
        exp_alerts:
          - exp_labels: {severity: warning, instance: sick, origin: main}
            exp_annotations:
              summary: main cannot keep up with sick.
              cause: "Loads of orders fail: no such table. "
              runbook: docs/runbook.md#tierceoriginoverloaded
          - exp_labels: {severity: warning, instance: sick-too, origin: main}
            exp_annotations:
              summary: main cannot keep up with sick-too.
              cause: "Loads of orders are slow. "
              runbook: docs/runbook.md#tierceoriginoverloaded

  - name: TierceMemoryTooSmall
    interval: 1m
    input_series:
      - {series: 'tierce_l1_hits_total{instance="sick", space="orders"}', values: 0+3000x20}
      - {series: 'tierce_l2_hits_total{instance="sick", space="orders"}', values: 0+3000x20}
      - {series: 'tierce_origin_answers_total{instance="sick", space="orders"}', values: 0+0x20}
      - {series: 'tierce_filtered_total{instance="sick", space="orders"}', values: 0+0x20}
      - {series: 'tierce_fallbacks_total{instance="sick", space="orders"}', values: 0+0x20}
      - {series: 'tierce_errors_total{instance="sick", space="orders"}', values: 0+0x20}
      - {series: 'tierce_misses_total{instance="sick", space="orders"}', values: 0+0x20}
      - {series: 'tierce_evictions_total{instance="sick"}', values: 0+3000x20}
      - {series: 'tierce_l1_hits_total{instance="well", space="orders"}', values: 0+5700x20}
      - {series: 'tierce_l2_hits_total{instance="well", space="orders"}', values: 0+300x20}
      - {series: 'tierce_origin_answers_total{instance="well", space="orders"}', values: 0+0x20}
      - {series: 'tierce_filtered_total{instance="well", space="orders"}', values: 0+0x20}
      - {series: 'tierce_fallbacks_total{instance="well", space="orders"}', values: 0+0x20}
      - {series: 'tierce_errors_total{instance="well", space="orders"}', values: 0+0x20}
      - {series: 'tierce_misses_total{instance="well", space="orders"}', values: 0+0x20}
      - {series: 'tierce_evictions_total{instance="well"}', values: 0+300x20}
    alert_rule_test:
      - {eval_time: 14m, alertname: TierceMemoryTooSmall, exp_alerts: []}
      - eval_time: 18m
        alertname: TierceMemoryTooSmall
        exp_alerts:
          - exp_labels: {severity: warning, instance: sick}
            exp_annotations:
              summary: sick evicts a copy for every five reads, or more.
              runbook: docs/runbook.md#tiercememorytoosmall

  - name: TierceConnectionsRefused
    interval: 1m
    input_series:
      - {series: 'tierce_sidecar_connections_refused_total{instance="sick"}', values: 0+3x20}
      - {series: 'tierce_sidecar_connections_refused_total{instance="well"}', values: 3x20}
    alert_rule_test:
      - eval_time: 18m
        alertname: TierceConnectionsRefused
        exp_alerts:
          - exp_labels: {severity: warning, instance: sick}
            exp_annotations:
              summary: sick turns clients away.
              runbook: docs/runbook.md#tierceconnectionsrefused

  - name: TierceModeSet
    interval: 1m
    input_series:
      - {series: 'tierce_mode_left_seconds{instance="sick"}', values: 3600-60x20}
      - {series: 'tierce_mode_left_seconds{instance="well"}', values: 900-60x15 0x5}
    alert_rule_test:
      - {eval_time: 14m, alertname: TierceModeSet, exp_alerts: []}
      - eval_time: 18m
        alertname: TierceModeSet
        exp_alerts:
          - exp_labels: {severity: warning, instance: sick}
            exp_annotations:
              summary: sick has been in a mode set by hand for over 15 minutes.
              runbook: docs/runbook.md#tiercemodeset

  - name: TierceUnannouncedChanges
    interval: 1m
    input_series:
      - {series: 'tierce_unannounced_changes_total{instance="sick", space="orders"}', values: 0+12x20}
      - {series: 'tierce_reloads_total{instance="sick", space="orders"}', values: 0+100x20}
      - {series: 'tierce_unannounced_changes_total{instance="well", space="users"}', values: 0+1x20}
      - {series: 'tierce_reloads_total{instance="well", space="users"}', values: 0+200x20}
    alert_rule_test:
      - {eval_time: 14m, alertname: TierceUnannouncedChanges, exp_alerts: []}
      - eval_time: 18m
        alertname: TierceUnannouncedChanges
        exp_alerts:
          - exp_labels: {severity: info, space: orders}
            exp_annotations:
              summary: 12% of the reloads of orders find a change that nobody announced.
              runbook: docs/runbook.md#tierceunannouncedchanges
