defaults:
  - api
  - _self_

name: groq/openai/gpt-oss-120b
api_key_env: GROQ_API_KEY
