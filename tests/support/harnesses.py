"""Real SDKs and agent frameworks, each running a tool loop with nothing set but its base URL.

Each takes the relay's address, without /v1, and returns the final answer.
"""

import asyncio
import json

PROMPT = "What is the tide at Oban?"
ABOUT = {"name": "get_tide", "description": "Get the tide height at a harbour"}
SCHEMA = {"type": "object", "properties": {"harbour": {"type": "string"}}, "required": ["harbour"]}
TURNS = 4


def get_tide(harbour: str) -> str:
    """Get the tide height at a harbour

    Args:
        harbour: Its name
    """
    return f"3.71 metres at {harbour}"


def openai_chat(url, model, streamed):
    from tests.support.agent import run_episode

    tools = [{"type": "function", "function": {**ABOUT, "parameters": SCHEMA}}]
    return run_episode(f"{url}/v1", model, PROMPT, streamed, TURNS, tools)[-1]["content"]


def openai_responses(url, model, streamed, helper=True):
    """The SDK's stream helper checks each event's indexes, which llama.cpp b9222 leaves out."""
    import openai

    items = [{"role": "user", "content": PROMPT}]
    fields = {
        "model": model,
        "tools": [{"type": "function", **ABOUT, "parameters": SCHEMA}],
        "temperature": 0,
    }
    with openai.OpenAI(base_url=f"{url}/v1", api_key="none") as client:
        for _ in range(TURNS):
            if streamed and not helper:
                response = list(
                    client.responses.create(input=items, max_output_tokens=80, stream=True, **fields)
                )[-1].response
            elif streamed:
                with client.responses.stream(input=items, max_output_tokens=80, **fields) as events:
                    response = events.get_final_response()
            else:
                response = client.responses.create(input=items, max_output_tokens=80, **fields)
            calls = [item for item in response.output if item.type == "function_call"]
            if not calls:
                break
            for call in calls:
                items.append({key: getattr(call, key) for key in ("type", "call_id", "name", "arguments")})
            for call in calls:
                output = get_tide(**json.loads(call.arguments))
                items.append({"type": "function_call_output", "call_id": call.call_id, "output": output})
    return response.output_text


def anthropic_messages(url, model, streamed):
    import anthropic

    messages = [{"role": "user", "content": PROMPT}]
    fields = {"model": model, "tools": [{**ABOUT, "input_schema": SCHEMA}], "extra_body": {"temperature": 0}}
    with anthropic.Anthropic(base_url=url, api_key="none") as client:
        for _ in range(TURNS):
            if streamed:
                with client.messages.stream(messages=messages, max_tokens=80, **fields) as events:
                    reply = events.get_final_message()
            else:
                reply = client.messages.create(messages=messages, max_tokens=80, **fields)
            if reply.stop_reason != "tool_use":
                break
            results = [
                {"type": "tool_result", "tool_use_id": block.id, "content": get_tide(**block.input)}
                for block in reply.content
                if block.type == "tool_use"
            ]
            messages += [
                {"role": "assistant", "content": reply.content},
                {"role": "user", "content": results},
            ]
    return "".join(block.text for block in reply.content if block.type == "text")


def ollama_chat(url, model, streamed):
    import ollama

    messages, options = [{"role": "user", "content": PROMPT}], {"temperature": 0, "num_predict": 80}
    with ollama.Client(host=url) as client:
        for _ in range(TURNS):
            reply = client.chat(model, messages, tools=[get_tide], stream=streamed, options=options)
            parts = [part.message for part in (reply if streamed else [reply])]
            text, calls = (
                "".join(p.content or "" for p in parts),
                [c for p in parts for c in p.tool_calls or []],
            )
            if not calls:
                break
            messages.append({"role": "assistant", "content": text, "tool_calls": calls})
            messages += [{"role": "tool", "content": get_tide(**call.function.arguments)} for call in calls]
    return text


def openai_agents(url, model, streamed):
    import agents
    import openai

    async def run():
        async with openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="none") as client:
            tools = [agents.function_tool(get_tide)]
            agent = agents.Agent(
                name="harbour", model=agents.OpenAIResponsesModel(model, client), tools=tools
            )
            if not streamed:
                return (await agents.Runner.run(agent, PROMPT)).final_output
            result = agents.Runner.run_streamed(agent, PROMPT)
            async for _ in result.stream_events():
                pass
            return result.final_output

    agents.set_tracing_disabled(True)
    return asyncio.run(run())


def langgraph(url, model, streamed):
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    chat = ChatOpenAI(base_url=f"{url}/v1", api_key="none", model=model, streaming=streamed)
    return create_agent(chat, [get_tide]).invoke({"messages": [("user", PROMPT)]})["messages"][-1].content


def pydantic_ai(url, model, streamed):
    import openai
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    async def read(_context, events):
        async for _ in events:
            pass

    async def run():
        async with openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="none") as client:
            agent = Agent(
                OpenAIResponsesModel(model, provider=OpenAIProvider(openai_client=client)), tools=[get_tide]
            )
            return (await agent.run(PROMPT, event_stream_handler=read if streamed else None)).output

    return asyncio.run(run())


def smolagents(url, model, streamed):
    import smolagents

    class Tide(smolagents.Tool):
        name, description, output_type = ABOUT["name"], ABOUT["description"], "string"
        inputs = {"harbour": {"type": "string", "description": "Its name"}}  # noqa: RUF012
        forward = staticmethod(get_tide)

    chat = smolagents.OpenAIServerModel(model, api_base=f"{url}/v1", api_key="none")
    agent = smolagents.ToolCallingAgent([Tide()], chat, verbosity_level=-1, stream_outputs=streamed)
    with chat.client:
        return str(agent.run(PROMPT, max_steps=TURNS))


PROTOCOL_OF = {
    openai_chat: "chat",
    openai_responses: "responses",
    anthropic_messages: "messages",
    ollama_chat: "ollama",
    openai_agents: "responses",
    langgraph: "chat",
    pydantic_ai: "responses",
    smolagents: "chat",
}
