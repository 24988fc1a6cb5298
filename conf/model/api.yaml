# Any model that litellm can call, or an OpenAI-compatible server of your own, which is called directly.
backend: api
name: null          # provider/model, or with api_base the server's own name; if that begins like a provider,
                    # put openai/ in front: openai/openai/gpt-oss-120b
label: null         # the name in tables; with it, api_base may change without changing episode ids
api_base: null
api_key_env: null   # the variable that holds the key; null: the provider's usual one, at the provider's address only
provider: null      # in a config of a closed model: whose key a proxy on this machine is sent
api_version: null
base_model: null    # what an Azure deployment serves, such as azure/gpt-6-luna
temperature: null   # null: the task's default
max_tokens: null
params: {}          # anything else for the provider, such as reasoning_effort
on_overflow: end    # or drop_oldest
input_price: null   # dollars per million tokens; null: from litellm's table
output_price: null
cached_input_price: null  # with your own prices; null: the model's usual share of input_price
cache_write_price: null
service_tier: null  # flex is half the price where it is offered; it changes no id
stream: null        # null: where the provider advises it
check_truncation: true  # stop the model if the server's counts show that it drops history
timeout: 3600       # seconds for a reply, or for more of one that is streamed
retries: 10
retry_wait: 1       # seconds before the first retry; the wait doubles, up to 60 times this
max_outage: 900     # seconds to wait for a server that can no longer be reached
