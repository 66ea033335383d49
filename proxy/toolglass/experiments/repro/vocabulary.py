"""The words of the APIs, of JSON Schema and of call markup. They say nothing about a user."""

ASKING = "Call {name} with exactly these arguments: {arguments}"
_WORDS = """
    model messages input output role system developer user assistant tool tools function functions name type
    id content text arguments parameters description call calls choice auto none required any parallel
    disable use result stream options include usage max completion tokens temperature top min seed stop
    sequences logprobs response format json object schema strict instructions reasoning effort summary
    encrypted store metadata previous prompt cache key control ephemeral ttl thinking budget enabled
    disabled adaptive signature config image url source data media base64 detail message namespace custom
    grammar syntax definition lark regex additional web search status completed is error index refusal
    annotations low medium high minimal xhigh verbosity truncation service tier frequency presence
    repetition penalty logit bias chat template kwargs enable preserve num ctx predict think keep alive
    defer loading allowed mode context management edits properties items string number integer boolean array
    null true false enum const default ref defs definitions pattern minimum maximum title examples not if
    then else contains deprecated nullable uri date time email uuid anyOf oneOf allOf additionalProperties
    patternProperties propertyNames unevaluatedProperties prefixItems minLength maxLength minItems maxItems
    uniqueItems minProperties maxProperties multipleOf exclusiveMinimum exclusiveMaximum dependentRequired
    dependentSchemas readOnly writeOnly http https org draft parameter arg value invoke channel start end im
    Call with exactly these
"""
PUBLIC_WORDS = frozenset(_WORDS.split())
SETTINGS = frozenset({"temperature", "top_p", "top_k", "min_p", "n", "num_ctx", "top_logprobs"})
"""With the token limits, the fields whose numbers say nothing about a user."""
