"""Headless Chromium, for the tests and the benchmark of `write_page`."""

import contextlib
import shutil

NAMES = ("chromium", "chromium-browser", "google-chrome")


def browser_path():
    return next(filter(None, map(shutil.which, NAMES)), None)


@contextlib.contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=browser_path())
