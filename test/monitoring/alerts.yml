# For `promtool test rules`: each alert fires in its own trouble, and none does in a healthy cache.
rule_files:
  - ../../tools/monitoring/rules.yml
evaluation_interval: 1m

tests:
  - name: a healthy cache, with a steady queue and one burst of shedding
    interval: 1m
    input_series:
      - {series: 'oneflight_hits_total{cache="a"}', values: 0+9000x90}
      - {series: 'oneflight_joins_total{cache="a"}', values: 0+0x90}
      - {series: 'oneflight_leads_total{cache="a"}', values: 0+1000x90}
      - {series: 'oneflight_not_present_total{cache="a"}', values: 0+0x90}
      - {series: 'oneflight_refreshes_total{cache="a"}', values: 0+0x90}
      - {series: 'oneflight_failed_gets_total{cache="a"}', values: 0+10x90}
      - {series: 'oneflight_load_errors_total{cache="a"}', values: 0+10x90}
      - {series: 'oneflight_load_timeouts_total{cache="a"}', values: 0+0x90}
      - {series: 'oneflight_rejected_total{cache="a"}', values: 0+1x90}
      - {series: 'oneflight_too_large_total{cache="a"}', values: 5+0x90}
      - {series: 'oneflight_queued_loads{cache="a"}', values: 20+0x90}
      - {series: 'oneflight_origin_shed_total{cache="a",origin="0"}', values: 0+0x77 500+0x12}
      - {series: 'oneflight_origin_down{cache="a",origin="0"}', values: 0+0x90}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 80m, exp_samples: []}
      - expr: round(oneflight:hit_ratio:rate5m * 1000)
        eval_time: 80m
        exp_samples: [{labels: '{cache="a"}', value: 899}]

  - name: an origin of two caches is down, and stale values cover for one of them
    interval: 1m
    input_series:
      - {series: 'oneflight_hits_total{cache="a"}', values: 0+900x20}
      - {series: 'oneflight_joins_total{cache="a"}', values: 0+0x20}
      - {series: 'oneflight_leads_total{cache="a"}', values: 0+100x20}
      - {series: 'oneflight_failed_gets_total{cache="a"}', values: 0+100x20}
      - {series: 'oneflight_leads_total{cache="b"}', values: 0+0x20}
      - {series: 'oneflight_refreshes_total{cache="b"}', values: 0+100x20}
      - {series: 'oneflight_load_errors_total{cache="b"}', values: 0+0x20}
      - {series: 'oneflight_load_timeouts_total{cache="b"}', values: 0+100x20}
      - {series: 'oneflight_origin_down{cache="a",origin="0"}', values: 1+0x20}
      - {series: 'oneflight_origin_down{cache="b",origin="0"}', values: 1+0x20}
    promql_expr_test:
      - expr: &firing count by (alertname, cache) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="CacheGetsFail",cache="a"}', value: 1}
          - {labels: '{alertname="CacheLoadsFail",cache="b"}', value: 1}
          - {labels: '{alertname="OriginDown"}', value: 1}

  - name: overload
    interval: 1m
    input_series:
      - {series: 'oneflight_hits_total{cache="a"}', values: 0+900x20}
      - {series: 'oneflight_joins_total{cache="a"}', values: 0+0x20}
      - {series: 'oneflight_leads_total{cache="a"}', values: 0+100x20}
      - {series: 'oneflight_rejected_total{cache="a"}', values: 0+5x20}
      - {series: 'oneflight_queued_loads{cache="a"}', values: 0+30x20}
      - {series: 'oneflight_origin_shed_total{cache="a",origin="0"}', values: 0+5x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="CacheRejectsGets",cache="a"}', value: 1}
          - {labels: '{alertname="CacheQueueGrows",cache="a"}', value: 1}
          - {labels: '{alertname="OriginShedsLoads"}', value: 1}

  - name: values outgrow the cache after an hour, and the hit ratio falls from 90% to 60%
    interval: 1m
    input_series:
      - {series: 'oneflight_hits_total{cache="a"}', values: 0+900x60 54600+600x30}
      - {series: 'oneflight_joins_total{cache="a"}', values: 0+0x91}
      - {series: 'oneflight_leads_total{cache="a"}', values: 0+100x60 6400+400x30}
      - {series: 'oneflight_not_present_total{cache="a"}', values: 0+0x91}
      - {series: 'oneflight_failed_gets_total{cache="a"}', values: 0+0x91}
      - {series: 'oneflight_too_large_total{cache="a"}', values: 0+0x60 300+300x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 85m
        exp_samples:
          - {labels: '{alertname="CacheHitRatioFell",cache="a"}', value: 1}
          - {labels: '{alertname="CacheValuesTooLarge",cache="a"}', value: 1}
