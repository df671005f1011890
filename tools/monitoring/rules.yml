# Prometheus rules for the text of oneflight_format_metrics. Name this file under rule_files.
# docs/watching.md says what to do about each alert.
groups:
  - name: oneflight
    rules:
      - record: oneflight:gets:rate5m
        expr: >
          rate(oneflight_hits_total[5m]) + rate(oneflight_joins_total[5m])
          + rate(oneflight_leads_total[5m])
      # A remembered failure counts as a hit, so hits alone would rise in an outage.
      - record: oneflight:hit_ratio:rate5m
        expr: >
          clamp_min(rate(oneflight_hits_total[5m]) - rate(oneflight_failed_gets_total[5m]), 0)
          / ((oneflight:gets:rate5m + rate(oneflight_not_present_total[5m])) > 0)

      - alert: CacheGetsFail
        expr: rate(oneflight_failed_gets_total[5m]) / oneflight:gets:rate5m > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Over 1% of the gets of {{ $labels.cache }} fail."

      # While stale_if_error covers an outage, no get fails and only this alert shows it.
      - alert: CacheLoadsFail
        expr: >
          (rate(oneflight_load_errors_total[5m]) + rate(oneflight_load_timeouts_total[5m]))
          / (rate(oneflight_leads_total[5m]) + rate(oneflight_refreshes_total[5m])) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Over 5% of the loads of {{ $labels.cache }} fail or time out."

      - alert: CacheHitRatioFell
        expr: >
          oneflight:hit_ratio:rate5m
          < avg_over_time(oneflight:hit_ratio:rate5m[6h] offset 30m) - 0.1
          and oneflight:gets:rate5m > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The hit ratio of {{ $labels.cache }} is over ten points below its usual level."

      - alert: CacheValuesTooLarge
        expr: rate(oneflight_too_large_total[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Values of {{ $labels.cache }} exceed max_bytes, and are loaded again each time."

      - alert: CacheRejectsGets
        expr: rate(oneflight_rejected_total[5m]) / oneflight:gets:rate5m > 0.001
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.cache }} is overloaded, and answers gets with EBUSY."

      - alert: CacheQueueGrows
        expr: >
          min_over_time(oneflight_queued_loads[2m]) > 10
          and deriv(oneflight_queued_loads[5m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Loads of {{ $labels.cache }} arrive faster than they start."

      # Every cache of an origin has the same figures, so these two alert once for each origin.
      - alert: OriginShedsLoads
        expr: max without (cache) (rate(oneflight_origin_shed_total[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Origin {{ $labels.origin }} is overloaded, so some loads are not started."

      - alert: OriginDown
        expr: max without (cache) (oneflight_origin_down) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Origin {{ $labels.origin }} counts as down, so hardly any load is started."
