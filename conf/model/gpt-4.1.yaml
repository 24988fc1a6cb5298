defaults:
  - api
  - _self_

name: openai/gpt-4.1
api_key_env: OPENAI_API_KEY
