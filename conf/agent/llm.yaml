# One model call a step, with the whole history.
name: llm
_target_: symexp.llm.agent.ChatAgent
