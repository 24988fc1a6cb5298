defaults:
  - api
  - _self_

name: gemini/gemini-3-flash-preview
api_key_env: GEMINI_API_KEY
