"""Small templates that cover the language. They also seed the fuzzer."""


def printed(table):
    """A template for each expression. They are separated by line ends and double semicolons."""
    return ["{{ " + item.strip() + " }}" for line in table.strip().split("\n") for item in line.split(";;")]


EXPRESSIONS = printed(r"""
1 + 2 * 3 - 4 / 8 ;; -7 // 2, -7 % 3, 7 % -3, -7.5 // 2, 7.5 % -2 ;; 2 ** 3 ** 2, 2 ** -1, -2 ** 2, -0.0, +n, true + 1
1e3, 1_000, 1e16, 1e-5, 0.1 + 0.2, 10 / 5 ;; 'a' ~ 1 ~ none ~ missing ~ 2 * 3
'ab' * 2, 2 * [1], 'a' * -1, (1,) + (2,)
1 < 2 < 3, 3 > 2 > 2, 1 == 1.0, true == 1, 'a' <= 'b', [1, 2] < [1, 3], [1] == (1,), none != 0, d == d.copy()
0 or '' or 'x', 1 and [] and 2, not 1 == 2, 'y' if n else 'n', 'y' if 0 else 'z' if 0 else 'w' ;; 'y' if not n
'wö' in s, 1 in xs, 'a' not in d, 1 in missing, '' in '' ;; missing == missing, missing|length, none.x, xs[9], d.z
s[2], s[-2], s[2:7], s[::-1], xs[1:], xs[:-1], xs[::2], xs[9:], xs[-9:9], xs[2:0:-1], xs[none:], xs.0, people.1.name
d['items'], d.items()|list, d.keys()|list, d.values()|list, {}['items'] is defined
d.get('z'), d.get('z', 0), d.get('b')
d ;; [s, "it's", '"\'', (), (1,), {1: 2}, missing] ;; 'a' "b" '\x41\u00e9\U0001F999\101\t' ;; {'a': {'b': 1,},}
d|tojson ;; d|tojson(indent=2) ;; [[], {}]|tojson(indent=0) ;; d|tojson(sort_keys=true, separators=(',', ':'))
s|tojson(ensure_ascii=true) ;; {1: 2, none: 3}|tojson(indent='\t') ;; ('<' + '>'|safe + '&') ~ '<'|e|e ~ '>'
s|trim, s|upper, s|lower, 'ß'|upper, 'aB c-d'|title, 'aB c'|capitalize, 'xax'|trim('x'), none|trim, 12|string|length
missing|default('a'), none|d('a'), ''|default('a', true), missing|default, missing|default(none) ;; 123|replace(2, 9)
'a\nb\n\nc\n'|indent, 'a\n\nb'|indent(2, true, true), 'a\r\nb'|indent('> ', first=true)
' 12 '|int, '1.9'|int, 'x'|int(5), -1.9|int, none|int, '1e2'|float, 'x'|float, true|int, (-3)|abs, (-1.5)|abs
2.5|round, 2.675|round(2), 7|round, 2.1|round(0, 'ceil'), 2.99|round(1, 'floor')
'%s, %03d, %.2f, %r, %%, %x' % ('a', 5, 1 / 3, 'b', 255), '%s'|format(xs), '%s' % xs
'{} {} {{}}'.format(1, 'a'), '{1}{0}{k}'.format(1, 2, k=3), '{:02d} {:.1f}'.format(3, 2)
xs|first, xs|last, s|first, []|first, xs|reverse|list, s|reverse, xs|sum, xs|min, xs|max, xs|count, s|list, d|list
xs|sort, xs|sort(reverse=true), ['b', 'A', 'a']|sort, people|sort(attribute='age', reverse=true)|join(',', 'name')
d|dictsort, {'a': 2, 'B': 1}|dictsort(by='value'), d|items|list, missing|items|list, ['a', 'A', 'b']|unique|list
people|map(attribute='name')|map('upper')|list, people|map(attribute='pet.kind', default='-')|join, none|map('e')|list
people|selectattr('pet')|list, people|rejectattr('age', 'equalto', 30)|list, people|selectattr('pet', 'undefined')|list
xs|select('odd')|list, xs|reject('in', [1, 2])|list, xs|select('>', 1)|list, [0, 1]|select|list, 'y' if []|select
people|sum('age'), people|max(attribute='age'), xs|join(', '), xs.index(2), xs.count(3)
s.split(), s.split(','), s.split(none, 1), 'a,b,c'.split(',', 1), 'a,b,c'.rsplit(',', 1), s.rsplit(maxsplit=1)
''.split()
s.strip(), s.lstrip(), s.rstrip('\n🦙'), 'a\nb\r\n\n'.splitlines(), 'a\nb'.splitlines(true), 'a=b=c'.partition('=')
s.startswith('  H'), s.endswith(('x', '\n')), s.find('l'), s.find('l', -9), s.rfind('l'), s.find('z'), s.count('l')
s.replace('l', 'L', 2), 'ab'.replace('', '-'), '-'.join(['a', 'b']), "it's a".title(), 'ab'.removeprefix('a')
s.index('H'), '12'.isdigit(), ''.isdigit(), 'é'.isalpha(), 'a1'.isalnum(), ' '.isspace(), 'A1'.isupper()
'ab'.removesuffix('b')
range(3)|list, range(5, 0, -2)|list, dict(a=1), dict(d, b=2), dict([(1, 2)]), namespace(a=1).a, strftime_now('%Y %%')
n is odd, n is divisibleby 7, n is not even, n is in xs, n is ge(7), none is sameas none, s is lower, 1 is true
""")
FAILING_EXPRESSIONS = printed(r"""
1 / 0 ;; 1 % 0 ;; 'a' + 1 ;; 1 + 'a' ;; 1 < 'a' ;; missing.x ;; missing[0] ;; missing + 1 ;; missing() ;; -'a' ;; 1 in s
xs.append(1) ;; d.pop('a') ;; xs|select|length ;; missing|tojson ;; none|length ;; 1 in none ;; xs[::0] ;; ''.split('')
raise_exception('no') ;; '%s %s' % 1 ;; '{'.format() ;; xs|unknown ;; (1 ;; 1 + ;; 'a ;; [1 2] ;; s.__class__.x
""")
STATEMENTS = [
    "{% for x in xs %}{{ loop.index, loop.index0, loop.revindex, loop.first, loop.last, loop.length }}{% endfor %}",
    "{% for x in xs %}{{ loop.previtem }}<{{ x }}>{{ loop.nextitem }}{{ loop.cycle('a', 'b') }}{% endfor %}",
    "{% for x in xs if x > 1 %}{{ x, loop.last }}{% endfor %}{% for x in missing %}x{% else %}empty{% endfor %}",
    "{% for k, (a, b) in {'k': 'xy'}.items() %}{{ k, b, a }}{% endfor %}{% for c in 'é🦙' %}{{ c }},{% endfor %}",
    "{% for x in xs %}{% for y in xs %}{% if y == 1 %}{% break %}{% endif %}{{ y }}{% endfor %}"
    "{% if x == 1 %}{% continue %}{% endif %}{{ loop.index }}{% endfor %}",
    "{% set a = 0 %}{% for x in xs %}{{ a }}{% set a = a + x %}{{ a }}{% endfor %}{{ a }}{{ x }}",
    "{% if n %}{% set a, b = 1, 2 %}{% endif %}{{ a + b }}{% if 0 %}a{% elif 0 %}b{% elif 1 %}c{% else %}d{% endif %}",
    "{% set ns = namespace(a=0) %}{% for x in xs %}{% set ns.a = ns.a + x %}{% set ns.b = ns %}{% endfor %}"
    "{{ ns.b.a }}",
    "{% set a | upper | trim %} x{% set n = 1 %}{{ n }} {% endset %}[{{ a }}{{ n }}]{% filter upper %}a{% endfilter %}",
    "{% macro f(a, b=a + 1, c=none) %}{{ a, b, c, n }}{% endmacro %}{{ f(n) }}{% set n = 0 %}{{ f(c=3, a=2)|trim }}",
    "{% macro f(x) %}{{ x }}{{ f(x - 1) if x }}{{ g() }}{% endmacro %}{% macro g(y) %}{{ x }}{{ y }}.{% endmacro %}"
    "{{ f(30) }}",
    "{% for x in xs %}{% macro f() %}{{ x }}{% endmacro %}{{ f() }}{% endfor %}",
    "{% with a = 1, n = n + 1 %}{{ a + n }}{% endwith %}{{ n }}{% generation %}{{ n }}{% endgeneration %}",
    "{% raw %}\n{{ x }} {% if %}\n  {% endraw %}\na {%- raw -%} b {%- endraw -%} c",
    "a\r\nb\rc{{ 'x\r\ny' }}{{ '}}' }}{{ {'a': {'b': 1}} }}{# {{ #}}\n\n",
    "{{ " + " + ".join(["'a'"] * 150) + " }}",
]
FAILING_STATEMENTS = [
    "{% if x %}",
    "{% endif %}",
    "{% break %}",
    "{# x",
    "{% for x in none %}{% endfor %}",
    "{% set a, b = xs %}",
    "{% set d.a = 1 %}",
    "{% set 1 = 1 %}",
    "{% macro f(a) %}{% endmacro %}{{ f(1, 2) }}",
]
