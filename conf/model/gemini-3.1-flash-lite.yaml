defaults:
  - api
  - _self_

name: gemini/gemini-3.1-flash-lite
api_key_env: GEMINI_API_KEY
