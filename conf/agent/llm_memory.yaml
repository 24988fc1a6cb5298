# As llm, with a summary of past observations built by rule. Switch a field off for an ablation.
name: llm_memory
_target_: symexp.agents.chat.ChatAgent
tool_calls: null  # true: native function calls; false: JSON in text; null: what the task prefers
keep_thinking: true  # send the model its earlier thinking with the history
window: null      # keep only this many earlier turns
moves_per_reply: 1  # on the grid: the most moves that one reply may hold
memory:
  axes: true
  goal: true
  visited: true
  frontier: true
  walls: true
  tasks: true
  activated: true
  ready: true
  keep_all: false  # true: every summary stays in the history; false: the newest, and those of turns whose thinking is kept
