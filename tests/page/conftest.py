import contextlib
import itertools
import os

import pytest

from tests.support.browser import NAMES, browser_path, chromium
from torch_perclass import write_page


# Playwright runs an event loop for as long as it is open, which other tests must not inherit.
@pytest.fixture(scope="module")
def browser():
    if browser_path() is None:
        stop = pytest.fail if os.environ.get("TORCH_PERCLASS_NEEDS_BROWSER") else pytest.skip
        stop(f"none of {', '.join(NAMES)} is on the PATH")
    with chromium() as found:
        yield found


@pytest.fixture
def show(browser, tmp_path):
    """Writes a page and opens it. Any request, dialog or message in the console fails the test."""
    numbers, problems = itertools.count(), []

    def show(*results, window=None, **options):
        address = write_page(tmp_path / f"{next(numbers)}.html", *results, **options).as_uri()
        page = stack.enter_context(browser.new_context(**(window or {}))).new_page()
        page.set_default_timeout(20_000)
        for event in ("console", "pageerror", "dialog"):
            page.on(event, problems.append)
        page.on("request", lambda x: x.url.startswith((address, "data:")) or problems.append(x))
        page.goto(address)
        return page

    with contextlib.ExitStack() as stack:
        yield show
    assert problems == []
