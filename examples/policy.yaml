version: 1
tools:
  cancel_order: {target: order_id, after: [get_order]}
scratch: ["repro*.py"]
rules:
  read_first: true
  most_reads: 5
