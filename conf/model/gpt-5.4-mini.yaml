defaults:
  - api
  - _self_

name: openai/gpt-5.4-mini
api_key_env: OPENAI_API_KEY
