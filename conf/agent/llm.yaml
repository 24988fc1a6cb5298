# One model call a step, with the whole history.
name: llm
_target_: symexp.llm.agent.ChatAgent
splits: 1  # on a search task: independent runs that share the budget
