version: 1
tools:
  cancel_order: {effect: mutate, target: order_id, after: [get_order]}
  ping_*: other
scratch: ["notes/"]
thresholds: {low_gain: 0.2, low_gain_reads: 2, long_request: 20}
rules:
  read_first: true
  justify: true
  verify_after: 1
  probe: {tool: get_order, arguments: {order_id: "{order_id}"}}
  most_reads: 40
gate: {log_only: false, log_folder: logs, token_env: SHOP_TOKEN}
