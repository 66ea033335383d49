"""Conditions on an exchange that several queries share."""

from sqlalchemy import exists

from toolglass.analysis.reports.accuracy import SUCCESS
from toolglass.store.db.schema import E, calls, rewards

GOT_A_TOOL_ERROR = exists().where(calls.c.exchange_id == E.id, calls.c.result == "error")
IN_A_FAILED_TASK = exists().where(rewards.c.episode_id == E.episode_id, rewards.c.reward < SUCCESS)
