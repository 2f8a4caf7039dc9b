"""Answer against gold, by kind. The cases are model-written and model-labelled."""

import json
from pathlib import Path

import pytest

from mathforge_verl.grading import Reason, grade

KINDS = [json.loads(line) for line in (Path(__file__).parent / "kinds.jsonl").read_bytes().splitlines()]

# Each line is: gold, then `==` or `!=`, then what the response boxed.
PAIRS = r"""
# Numbers
025 == 25
27.0 == 27
-\frac{1}{2} == \frac{-1}{2}
-\frac12 == -.5
\frac{40}7 == 40/7
\frac{1}{3} == 0.\overline{3}
\frac{1}{6} == 0.1\overline6
\frac{1}{3} != 0.\overline{30}
\frac{3}{4} == ¾
\frac{7}{2} == 3½
5 != -5
5 == +5
-5 == −5
6 == 2(3)
5 != 2(3)
23 != 2 3
6 != 2 3
1024 == 2^{10}
1024 == 2^10
120 == 5!
10 == \binom{5}{2}
10 == {5 \choose 2}
-2 == \sqrt[3]{-8}
0 != \frac{0}{0}
\frac{1}{0} != \frac{2}{0}
\infty == +\infty
\infty != -\infty
\infty != 5
3 == \text{three}
3000000 == 3 \text{ million}
2500000 == \$2.5\text{ million}
55 == \sum_{k=1}^{10} k
6 == \gcd(12, 18)
3 == \max(1, 3)
\frac13 == 0.333...
\frac16 == 0.1666\ldots
\frac{4}{33} == 0.121212\dots
\frac{4}{33} == 0.\dot{1}\dot{2}
\frac17 == 0.\dot{1}4285\dot{7}
\frac13 != 0.3133...
\frac12 == 0{,}5
\frac12 == \nicefrac{1}{2}
30 == \text{thirty}
21 == \text{twenty-one}
21 != \text{one twenty}
12 == \color{red}{12}
12 == {\color{red} \large 12} \checkmark
12 == \textcolor{blue}{12}
7 == x \equiv 7 \pmod{10}
7 == 7 \ (\text{mod } 10)
7 != 8 \pmod{10}
7 \pmod{10} != 7 \pmod{11}
# Digit groups and lists
1,000 == 1000
1000 == 1,000
1,000 != 0, 1
12345.5 == 12,345.5
2500 == x = 2,500
100,200 == 200, 100
100 != 100,100
5120 != (5,120)
(1000, 2000) == (1,000, 2,000)
\frac{1000}{3} == \frac{1,000}{3}
10000 == 10\ 000
10000 == 10,\!000 \text{ dollars}
# Decimals against exact values
\frac{1}{3} != 0.33
\frac{1}{3} != 0.3333
\frac{1}{3} == 0.333333
\frac{2}{3} == 0.6666666666666666
\frac{2}{3} != 0.666666
\sqrt{2} == 1.41421356
\sqrt{2} != 1.41422
\pi != 3.14
\pi != \frac{22}{7}
6.67 == \frac{20}{3}
3.14 == \pi
0.3 != \frac{1}{3}
0.25 != \frac{26}{103}
12.5 != \frac{187}{15}
0.333 != 0.3333
3 != 2.9999999
3.00 != \frac{2999}{1000}
300 != 299.999999
299.9999 != 300
1000000 != \frac{2000001}{2}
262537412640768744 != e^{\pi\sqrt{163}}
2^{1000} != 2^{1000}+1
2^{1000}\sqrt{2} != 2^{1000}\sqrt{2}+1
10^{-100} != 10^{-101}
0 != 10^{-300}
0 != e^{-1000}
1 != 1+e^{-200}
0 == \sqrt{3+2\sqrt{2}}-1-\sqrt{2}
2^{2^{2009}} == 2^{2^{2008} \cdot 2}
2^{2^{2009}} != 2^{2^{2010}}
4.45e15 == 4.45 \times 10^{15}
1e-5 == 10^{-5}
1e-5 == 0.00001
1e-05 == 1E-5
1e-30 != 2e-30
2e-1 == \frac15
2e - 1 == -1 + 2e
# Percentages, degrees, units
25\% == 25
25 == 25\%
25\% == 0.25
25\% == \frac14
0.25 == 25%
25\% != 2500
33\frac{1}{3}\% == \frac13
6.67\% == \frac{1}{15}
30^\circ == \frac{\pi}{6}
\frac{\pi}{6} == 30^{\circ}
\frac{\pi}{6} != 30
30^\circ != 30\%
20\% != 20 \text{ minutes}
60 \text{ km} != 60^\circ
30^\circ == \frac{\pi}{6} \text{ radians}
\frac12 == \sin 30^\circ
5 \text{ cm} == 5 \text{ centimeters}
5 \text{ cm} != 5 \text{ m}
5 \text{ cm}^2 == 5 \text{ square centimeters}
5 == 5 \text{ m/s}^2
5 == 5\,\mathrm{kg \cdot m/s}
5 == 5 apples
5 == 5 \text{ sec}
15 == 15^{\text{th}}
15 == 15th day
20 == 20^\circ\text{C}
36\pi == 36\pi \text{ cubic units}
\pi == \pi \text{ radians}
\frac{1}{2} == \frac{1}{2} \text{ cup}
5 == 5\,\mathrm{N}
5 == 5¢
5 == 5 m
5 == 5 m/s^2
5 != 5m
5 m == 5m
5m == 5 m
5 m != 5
5 != 5\text{k}
5 != \text{anything but } 5
5 != \text{the square of } 5
5 != 5 \text{ is wrong}
5 != 5x
5 != 5 \text{ or more}
5 != \text{at least } 5
5 != \text{not } 5
5 != \text{less than } 5
5 != 5 \text{ squared}
5 != 5 \text{ and a half}
2 != 2\text{i}
2 != 2 \text{ pi}
2 != 2\mathrm{e}
20\% \text{ loss} != 20\% \text{ gain}
2 \text{ hours } 30 \text{ minutes} != 2 \text{ hours } 45 \text{ minutes}
2 != 2 \text{ hours } 30 \text{ minutes}
40_9 == 40
40_9 == 40_{9}
1011_2 != 1011_8
3A_{16} == 3\text{A}_{16}
# Times and ratios
4:30 \text{ p.m.} == 4:30 PM
\text{4:30 p.m.} == 4:30
4:30 \text{ p.m.} == 16:30
4:30 \text{ p.m.} != 4:30 \text{ a.m.}
07:05 == 7:05
7:00 \text{ pm} == 7 \text{ pm}
2:30 != 1:15
5:8 == \frac{5}{8}
5:8 != 8:5
1:2:3 == 1 : 2 : 3
1:2:3 != 1:3:2
# Expressions
n(n+1) == n^2+n
\frac{n(n+1)}{2} == \binom{n+1}{2}
x(x+1)^2 == x^3+2x^2+x
|x| != x
\sqrt{x^2} == |x|
\ln|x| != \ln x
\sin 2x == 2\sin x\cos x
\sin^2 x == 1 - \cos^2 x
\sin x^2 != \sin^2 x
\cot t \cdot \ln t == \frac{\ln t}{\tan t}
\frac{\ln 2}{3} == \frac13 \ln(2)
\log_2 8 == 3
\log_{10} 250 == 3 - 2\log_{10} 2
\ln 2 != \log_2 e
\arctan x == \tan^{-1} x
\arcsin \frac{1}{2} == \frac{\pi}{6}
\sec x == \frac{1}{\cos x}
\lfloor n/2 \rfloor == \lceil (n-1)/2 \rceil
\lfloor n/2 \rfloor != n/2
\lfloor x \rfloor != x
\lfloor n/7 \rfloor != \lfloor n/8 \rfloor
\lfloor n/100 \rfloor != \lfloor n/101 \rfloor
(-1)^{n-1} == (-1)^{n+1}
(-1)^{n} != (-1)^{n+1}
|x - y| != y - x
|xy| != xy
\max(a, b) != a
R - r != 0
a_1 + a_2 != 2a_1
a_{n+1} != a_n
\frac{ad}{dx} == \frac{a}{x}
IR == R \cdot I
\gamma + 1 == 1 + \gamma
\frac{1}{x} + C == c + x^{-1}
k\pi + \frac{\pi}{4} == \frac{\pi}{4} + n\pi, n \in \mathbb{Z}
2k != 2n
e^{i\pi} == -1
e^{2it} == \cos 2t + i\sin 2t
ix != -ix
2\sqrt{3} == 2√3
2\sqrt{3} == 2*sqrt(3)
2\sqrt3 == \sqrt{12}
\frac{\pi}{2} == pi/2
x^2 + 1 == x² + 1
x^2 == x**2
\frac{3}{2}\pi == 1.5\pi
xy == yx
abc == a \cdot b \cdot c
2ab == 2 b a
f(2) + 1 == 1 + f(2)
f(2) != f(3)
\frac{\pi^2}{4} == (\pi/2)^2
\sqrt{xy} == \sqrt{x}\sqrt{y}
y1 > y2 != y1 > y4
2500 == 2.5 x 10^3
I(0) e^{-t} != I(0)
\lfloor \log_2 n \rfloor + 1 == \lceil \log_2 (n+1) \rceil
\lfloor \log_2 n \rfloor != \lceil \log_2 n \rceil
\sqrt{4^{2012} + 1} == \sqrt{1 + 2^{4024}}
\sqrt{4^{2012} + 1} != 2^{2012}
\sqrt{4^{2012}} == 2^{2012}
# Names and equations
\int x \, dx = \frac{x^2}{2} + C == \int x \, dx = C + 0.5x^2
\int x \, dx = \frac{x^2}{2} + C != \int x \, dx = \frac{x^2}{3} + C
f(x) = x + 1 \text{ for } x \in [0, 1] != f(x) = x + 2 \text{ for } x \in [0, 1]
y = 1 \text{ when } x = 2 != y = 3 \text{ when } x = 2
x = 1, y = 2 == x = 1 \quad y = 2
x = 2 != x = 1 \quad y = 2
x = 3 == 3
x = 3 != y = 3
f(x) = 2x == y = 2x
f(z) = z + 1 == f(x) = 1 + x
f(x) = x == f(x) = x \text{ for all } x \in \mathbb{R}
y = 2x + 3 == 2x - y + 3 = 0
2x - y + 3 = 0 == 4x - 2y = -6
2x - y + 3 = 0 != 2x + y + 3 = 0
2x + y = 5 != 5
y^2 = 4x != 4x
0 != x + y = 0
1 != \frac{x^2}{4} + y^2 = 1
1 == x + y = 1
5 == a + b = 5
3 == \frac{6}{2} = 3
x = 1 != 1 = 1
\frac13 == \frac13 \approx 0.33
0.33 != x \approx 0.34
(1, 2) == x = 1, y = 2
(1, 2) != y = 1, x = 2
(1, 2) == (x, y) = (1, 2)
a = 1, b = 2 == b = 2, a = 1
a = 1, b = 2 != a = 2, b = 1
x_1 = 1, x_2 = 2 == x_1 = 2, x_2 = 1
1, 2 == x = 1 \text{ or } x = 2
1, 2 == \text{Minimum: } 1, \text{Maximum: } 2
# Lists, tuples and matrices
1, 2, 3 == 3, 1, \text{ and } 2
1, 2, 3 == \{3, 2, 1\}
1, 2 != 1, 2, 3
1 != 1, 2
1 != 1 \text{ or } 2
\frac12 == \frac12 \text{ or } 0.5
\frac12 == 0.5 \text{ (or } 50\%)
\frac12 != 0.5 \text{ (or } 0.6)
0 != \emptyset
1, 1, 2 != 1, 2, 2
(1, 2) != (2, 1)
6 \text{ or } 7 != (6, 7)
(1, 2) != \{1, 2\}
(1, 2) != [1, 2]
(1, 2, 3) == \langle 1, 2, 3 \rangle
(1, 2, 3) == \begin{pmatrix} 1 \\ 2 \\ 3 \end{pmatrix}
\begin{pmatrix} 1 & 2 \\ 3 & 4 \end{pmatrix} == \left[\begin{array}{cc} 1 & 2 \\ 3 & 4 \end{array}\right]
\begin{pmatrix} 1 & 2 \\ 3 & 4 \end{pmatrix} != \begin{vmatrix} 1 & 2 \\ 3 & 4 \end{vmatrix}
\begin{pmatrix} 1 & 2 \\ 3 & 4 \end{pmatrix} != (1, 2, 3, 4)
\begin{pmatrix} 1/5 \\ 2/5 \end{pmatrix} == \frac15 \begin{pmatrix} 1 \\ 2 \end{pmatrix}
\frac{1 \pm \sqrt5}{2} == \frac{1-\sqrt5}{2}, \frac{1+\sqrt5}{2}
(3, 0), (-3, 0) == (\pm 3, 0)
\{1\pm\sqrt{5},-2\} == -2, 1+\sqrt5, 1-\sqrt5
# Intervals and inequalities
(2, \infty) == x > 2
(2, \infty) != x \ge 2
(2, \infty) != x < 2
x \ge 2 == 2 \leq x
x > 2 != y > 2
x > 2 == 2x > 4
x > 2 != -2x > -4
(1, 3] == 3 \ge x > 1
(1, 3) == x > 1 \text{ and } x < 3
(1, 3) != x > 1 \text{ or } x < 3
(1, 3) == 1, 3
1, 3 != 1 < x < 3
(-\infty, 1) \cup (3, \infty) == x < 1 \text{ or } x > 3
(-\infty, 1) \cup (1, \infty) == x \neq 1
(-\infty, 1) \cup (1, \infty) == \mathbb{R} \setminus \{1\}
(-\infty, \infty) == \text{all real numbers}
[0, 1) == \{x \mid 0 \le x < 1\}
x \in [-2, 7] == -2 \le x \le 7
# Words and choices
\text{Yes} == yes
\text{Evelyn} == \text{evelyn}
\text{east} == \text{East.}
\text{Yes} != \text{No}
C == (C)
C == \textbf{(C)}\ 12
12 == \textbf{(C)}\ 12
C != \text{(A) (C)}
A != \text{(A) or (C)}
A != A, B, C, D
A != \text{(A) 1 (B) 2}
ABC != ACB
\text{DNE} == \text{does not exist}
\emptyset == \text{no solution}
"""


def pairs() -> list[tuple[str, str, bool]]:
    lines = [line for line in PAIRS.strip().splitlines() if not line.startswith("#")]
    return [(*line.split(" == " if " == " in line else " != "), " == " in line) for line in lines]


@pytest.mark.parametrize(("gold", "answer", "equal"), pairs())
def test_pair(gold: str, answer: str, equal: bool) -> None:
    assert grade(rf"So we get $\boxed{{{answer}}}$.", gold).reason is (Reason.CORRECT if equal else Reason.WRONG)


@pytest.mark.parametrize("case", KINDS, ids=lambda case: case["kind"])
def test_kind(case: dict) -> None:
    verdict = grade(case["response"], case["gold"])
    assert verdict.correct is case["label"]
    assert verdict.reason in (Reason.CORRECT, Reason.WRONG, Reason.NO_ANSWER)


@pytest.mark.parametrize("gold", ["", "  ", "$$", r"\text{}", "?", r"\boxed{}", None, float("nan")])
def test_unusable_gold_is_told_from_a_wrong_answer(gold: str) -> None:
    verdict = grade(r"\boxed{1}", gold)
    assert (verdict.reason, verdict.answer, verdict.correct) == (Reason.UNUSABLE_GOLD, "1", False)


@pytest.mark.parametrize("gold", [r"\boxed{\frac12}", r"$\frac{1}{2}$.", "\x0crac{1}{2}", r"\\frac{1}{2}", "1/2}", 0.5])
def test_gold_as_data_sets_hold_it(gold: str) -> None:
    assert grade(r"\boxed{1/2}", gold).correct


@pytest.mark.parametrize("gold", ["She has 40 + 6 = <<40+6=46>>46.\n#### 46", r"Add 40 and 6 to get $\boxed{46}$."])
def test_a_worked_solution_stands_for_its_final_answer(gold: str) -> None:
    assert [grade(rf"\boxed{{{answer}}}", gold).correct for answer in (46, 40)] == [True, False]
