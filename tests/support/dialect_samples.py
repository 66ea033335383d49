# ruff: noqa: E501 (a sample reads best on one line)
"""One call in every dialect, of a tool with the string `q` and the integer `n`."""

import json
import re

# Each has its dialect, its body, and a closer, which may be missing.
# fmt: off
_TEMPLATES = [
    ("hermes", "<tool_call>\n%CALL", "\n</tool_call>"),
    ("hermes", "<tool_call>%CALL", "</tool_call>"),
    ("llama3_json", "<|python_tag|>%PARAMS", ""),
    ("mistral", "[TOOL_CALLS] [%CALL]", ""),
    ("mistral", "[TOOL_CALLS][%CALL]", ""),
    ("granite", "<|tool_call|>[%CALL]", ""),
    ("granite_31", "<tool_call>[%CALL]", ""),
    ("granite_20b", "<function_call> %CALL", ""),
    ("phi4_mini", "functools[%CALL]", ""),
    ("command_r", '<|START_ACTION|>[{"tool_call_id": "0", "tool_name": "%NAME", "parameters": %ARGS}]', "<|END_ACTION|>"),
    ("command_r", 'Action: ```json\n[{"tool_name": "%NAME", "parameters": %ARGS}]', "\n```"),
    ("internlm", "<|action_start|> <|plugin|>%PARAMS", "<|action_end|>"),
    ("internlm", "<|action_start|><|plugin|>%PARAMS", "<|action_end|>"),
    ("apertus", '<|tools_prefix|>[{"%NAME": %ARGS}]', "<|tools_suffix|>"),
    ("longcat", "<longcat_tool_call>%CALL", "</longcat_tool_call>"),
    ("lfm2_json", "<|tool_call_start|>[%CALL]", "<|tool_call_end|>"),
    ("gigachat3", "<|function_call|>%CALL", ""),
    ("gigachat3", "<|message_sep|>\n\nfunction call<|role_sep|>\n%CALL", "</s>"),
    ("gigachat3", "function call<|role_sep|>\n%CALL", ""),
    ("inkling", '<|message_model|>%NAME<|content_invoke_tool_json|>{"name": "%NAME", "args": %ARGS}', "<|end_message|>"),
    ("inkling", '<|content_invoke_tool_json|>{"name": "%NAME", "args": %ARGS}', "<|end_message|>"),
    ("ergo", "<ctrl3>%CALL", "<ctrl4>"),
    ("qwen3_xml", "<tool_call>\n%QWEN", "\n</tool_call>"),
    ("qwen3_xml", "%QWEN", ""),
    ("qwen3_xml", "<tool_call><function=%NAME><parameter=q>%TEXT</parameter><parameter=n>7</parameter></function>", "</tool_call>"),
    ("seed_oss", "<seed:tool_call>%QWEN", "</seed:tool_call>"),
    ("zyphra", "<zyphra_tool_call>\n%QWEN", "\n</zyphra_tool_call>"),
    ("deepseek_dsml", "<｜DSML｜function_calls>\n%STATED:｜DSML｜", "\n</｜DSML｜function_calls>"),
    ("deepseek_dsml", '<｜DSML｜function_calls><｜DSML｜invoke name="%NAME">\n%ARGS\n</｜DSML｜invoke>', "</｜DSML｜function_calls>"),
    ("deepseek_v4", "<｜DSML｜tool_calls>\n%STATED:｜DSML｜", "\n</｜DSML｜tool_calls>"),
    ("deepseek_v4", "<｜DSML｜tool_calls>%INVOKE:｜DSML｜", "</｜DSML｜tool_calls>"),
    ("deepseek_v4", "%STATED:｜DSML｜", ""),
    ("deepseek_v41", "<｜DSML｜ calls>\n%STATED:｜DSML｜ ", "\n</｜DSML｜ calls>"),
    ("deepseek_v41", "%STATED:｜DSML｜ ", ""),
    ("gigachat_gcml", "<｜GCML｜tool_calls>\n%STATED:｜GCML｜", "\n</｜GCML｜tool_calls>"),
    ("kimi_k3", '<|open|>tools<|sep|><|open|>call tool="%NAME" index="1"<|sep|><|open|>argument key="q" type="string"<|sep|>%TEXT<|close|>argument<|sep|><|open|>argument key="n" type="number"<|sep|>7<|close|>argument<|sep|><|close|>call<|sep|>', "<|close|>tools<|sep|>"),
    ("minimax", "<minimax:tool_call>%INVOKE:", "</minimax:tool_call>"),
    ("minimax_m3", '%M3<tool_call>\n%M3<invoke name="%NAME">%M3<q>%TEXT%M3</q>%M3<n>7%M3</n>%M3</invoke>', "\n]<]minimax[>[</tool_call>"),
    ("dots", "<dots_function_call>\n%INVOKE:", "\n</dots_function_call>"),
    ("dots", "<dots_function_call>%CALL", "</dots_function_call>"),
    ("ernie55", "<ernie:tool_call>\n%INVOKE:", "\n</ernie:tool_call>"),
    ("muse", "<atem:function_calls>%INVOKE:atem:", "</atem:function_calls>"),
    ("muse", "to=%NAME<|message|><atem:function_calls>\n%INVOKE:atem:", "\n</atem:function_calls><|eom|>"),
    ("muse", "<|start|>assistant to=%NAME<|message|><atem:function_calls>%INVOKE:atem:", "</atem:function_calls><|eot|>"),
    ("muse", "%INVOKE:atem:", ""),
    ("step3", "<｜tool_calls_begin｜><｜tool_call_begin｜>function<｜tool_sep｜>%INVOKE:steptml:", "<｜tool_call_end｜><｜tool_calls_end｜>"),
    ("invoke_xml", "<function_calls>%INVOKE:", "</function_calls>"),
    ("minicpm5", '<function name="%NAME"><param name="q"><![CDATA[%TEXT]]></param><param name="n">7</param></function>', ""),
    ("minicpm5", '<functionname="%NAME"><paramname="q">%TEXT</param><paramname="n">7</param></function>', ""),
    ("beam", '<|start|>assistant to=%NAME<|channel|>analysis <|constrain|>xml<|message|><rfl:parameter name="q">\n%TEXT\n</rfl:parameter><rfl:parameter name="n">\n7\n</rfl:parameter>', "<|call|>"),
    ("glm", "<tool_call>%NAME<arg_key>q</arg_key><arg_value>%TEXT</arg_value>\n<arg_key>n</arg_key>\n<arg_value>7</arg_value>", "</tool_call>"),
    ("glm", "<tool_call>%NAME\n%PAIRS", "\n</tool_call>"),
    ("iquest", "<iquest_tool_call>%NAME%PAIRS", "</iquest_tool_call>"),
    ("xing4", "<tool_call>%NAME<param_key>q</param_key><param_value>%TEXT</param_value><param_key>n</param_key><param_value>7</param_value>", "</tool_call>"),
    ("hunyuan_v3", "<tool_calls>\n<tool_call>%NAME<tool_sep>\n%PAIRS", "\n</tool_call>\n</tool_calls>"),
    ("hunyuan_v3", "<tool_calls:os><tool_call:os>%NAME<tool_sep:os><arg_key:os>q</arg_key:os><arg_value:os>%TEXT</arg_value:os><arg_key:os>n</arg_key:os><arg_value:os>7</arg_value:os>", "</tool_call:os></tool_calls:os>"),
    ("hunyuan_v4", "<tool_calls><tool_call>%NAME%PAIRS", "</tool_call></tool_calls>"),
    ("hunyuan_v4", "<tool_calls:os><tool_call:os>%NAME<arg_key:os>q</arg_key:os><arg_value:os>%TEXT</arg_value:os><arg_key:os>n</arg_key:os><arg_value:os>7</arg_value:os>", "</tool_call:os></tool_calls:os>"),
    ("k2_horizon", "<ifm|tool_calls>\n<ifm|tool_call>%NAME\n<ifm|arg_key>q</ifm|arg_key>\n<ifm|arg_value>%TEXT</ifm|arg_value>\n<ifm|arg_key>n</ifm|arg_key>\n<ifm|arg_value>7</ifm|arg_value>", "\n</ifm|tool_call>\n</ifm|tool_calls>"),
    ("k2_horizon", "<ifm|tool_call>%NAME<ifm|arg_key>q</ifm|arg_key><ifm|arg_type>any</ifm|arg_type><ifm|arg_value>%TEXT</ifm|arg_value><ifm|arg_key>n</ifm|arg_key><ifm|arg_type>integer</ifm|arg_type><ifm|arg_value>7</ifm|arg_value>", "</ifm|tool_call>"),
    ("k2_horizon", "<ifm|tool_calls><ifm|tool_call>%CALL", "</ifm|tool_call></ifm|tool_calls>"),
    ("function_tag", "<function=%NAME>%ARGS", "</function>"),
    ("mistral_v11", "[TOOL_CALLS]%NAME[ARGS]%ARGS", ""),
    ("mistral_v11", "[TOOL_CALLS]%NAME%ARGS", ""),
    ("deepseek_v3", "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>%NAME\n```json\n%ARGS", "\n```<｜tool▁call▁end｜><｜tool▁calls▁end｜>"),
    ("deepseek_v31", "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>%NAME<｜tool▁sep｜>%ARGS", "<｜tool▁call▁end｜><｜tool▁calls▁end｜>"),
    ("kimi_k2", "<|tool_calls_section_begin|><|tool_call_begin|>functions.%NAME:3<|tool_call_argument_begin|>%ARGS", "<|tool_call_end|><|tool_calls_section_end|>"),
    ("harmony", "<|start|>assistant<|channel|>commentary to=functions.%NAME <|constrain|>json<|message|>%ARGS", "<|call|>"),
    ("harmony", "<|start|>assistant to=functions.%NAME<|channel|>commentary json<|message|>%ARGS", "<|call|>"),
    ("harmony", "assistantcommentary to=functions.%NAME json%ARGS", ""),
    ("plamo3", "<|plamo:begin_tool_requests:plamo|><|plamo:begin_tool_request:plamo|><|plamo:begin_tool_name:plamo|>%NAME<|plamo:end_tool_name:plamo|><|plamo:begin_tool_arguments:plamo|><|plamo:constrain|>json<|plamo:msg|>%ARGS", "<|plamo:end_tool_arguments:plamo|><|plamo:end_tool_request:plamo|><|plamo:end_tool_requests:plamo|>"),
    ("llama4_pythonic", "<|python_start|>[%PY]", "<|python_end|>"),
    ("lfm2", "<|tool_call_start|>[%PY]", "<|tool_call_end|>"),
    ("olmo3", "<function_calls>%PY", "</function_calls>"),
    ("functiongemma", "<start_function_call>call:%NAME{q:<escape>%TEXT<escape>,n:7}", "<end_function_call>"),
    ("gemma4", '<|tool_call>call:%NAME{q:<|"|>%TEXT<|"|>, n: 7}', "<tool_call|>"),
    ("gemma_tool_code", "```tool_code\nprint(default_api.%PY)", "\n```"),
    ("hunyuan_a13b", "<tool_calls>[%CALL]", "</tool_calls>"),
    ("tagged_json", "<tools>%CALL", "</tools>"),
    ("tagged_json", "<tool_calls>%CALL", "</tool_calls>"),
    ("react", "Action: %NAME\nAction Input: %ARGS", ""),
    ("fenced_json", "```json\n%CALL", "\n```"),
    ("xlam", "[%CALL]", ""),
    ("bare_json", "%CALL", ""),
]
# fmt: on
_WHOLE_REPLIES = [("pythonic", "[%PY]", "")]


def _written(template, name, text):
    """A prefix after `%INVOKE:` or `%STATED:` goes before each tag's name."""
    arguments = {"q": text, "n": 7}
    fill = {
        "CALL": json.dumps({"name": name, "arguments": arguments}),
        "PARAMS": json.dumps({"name": name, "parameters": arguments}),
        "ARGS": json.dumps(arguments),
        "PY": f"{name}(q={json.dumps(text, ensure_ascii=False)}, n=7)",
        "QWEN": f"<function={name}>\n<parameter=q>\n{text}\n</parameter>\n<parameter=n>\n7\n</parameter>\n</function>",
        "INVOKE": f'<@invoke name="{name}">\n<@parameter name="q">{text}</@parameter><@parameter name="n">7</@parameter></@invoke>',
        "STATED": f'<@invoke name="{name}">\n<@parameter name="q" string="true">{text}</@parameter>\n<@parameter name="n" string="false">7</@parameter>\n</@invoke>',
        "PAIRS": f"<arg_key>q</arg_key><arg_value>{text}</arg_value><arg_key>n</arg_key><arg_value>7</arg_value>",
        "NAME": name,
        "TEXT": text,
        "M3": "]<]minimax[>[",
    }
    template = re.sub(r"%(INVOKE|STATED):(.*)", lambda found: fill[found[1]].replace("@", found[2]), template)
    return re.sub(f"%({'|'.join(fill)})", lambda found: fill[found[1]], template)


def samples(name, text, *, whole_replies=False):
    """Each as its dialect, body and closer. `whole_replies` adds those that are calls only if nothing else is said."""
    templates = _TEMPLATES + _WHOLE_REPLIES * whole_replies
    return [(dialect, _written(body, name, text), closer) for dialect, body, closer in templates]
