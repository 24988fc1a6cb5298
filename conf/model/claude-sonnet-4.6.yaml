defaults:
  - api
  - _self_

name: anthropic/claude-sonnet-4-6
api_key_env: ANTHROPIC_API_KEY
