from symexp.analysis.tables import latex


def test_latex_keeps_the_hyphens_of_a_name_apart_and_gives_a_number_its_minus():
    text = latex(["system", "gap"], [["org--model-7 !`", "-0.5 [-0.9, +0.1]"], ["x", "-"]], [False, True])
    assert text.splitlines()[5:7] == [
        r"org-{}-model-7 !\textasciigrave{} & $-$0.5 {[}$-$0.9, +0.1{]} \\",
        r"x & - \\",
    ]


def test_latex_gives_a_fallback_for_characters_that_would_stop_pdflatex():
    text = latex(["R²"], [["通-7B"]], [False])
    assert r"\symexpchar{通}{901A}-7B \\" in text
    assert text.index(r"\providecommand{\symexpchar}") < text.index(r"\begin{tabular}")
    assert "symexpchar" not in latex(["R²"], [["plain"]], [False])
