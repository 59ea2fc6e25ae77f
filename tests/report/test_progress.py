import re

from daskboot.report.progress import progress_bar


def test_the_bar_is_silent_off_a_terminal(capsys):
    with progress_bar("auto") as show:
        show(5, 5, "http://127.0.0.1:8787/status")
    assert capsys.readouterr() == ("", "")


def test_a_bar_that_was_asked_for_leaves_plain_lines_in_a_log(capsys, monkeypatch):
    monkeypatch.delenv("FORCE_COLOR", raising=False)
    with progress_bar(True) as show:
        for done in (0, 1500, 2000):
            show(done, 2000, "http://[::1]:8787/status")
    out, err = capsys.readouterr()
    assert not out
    assert re.fullmatch(r"Dashboard: http://\[::1\]:8787/status\nResampling ━+ 2,000/2,000  in \d\d:\d\d\n", err)
