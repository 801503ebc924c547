"""The page in real Chromium, whose fake microphone plays John."""

import json
import re
import shutil
from urllib.parse import quote

import numpy as np
import pytest

pytest.importorskip("playwright.sync_api", reason="needs Playwright")

from audio_kinds import int16, wav_bytes
from playwright.sync_api import expect, sync_playwright
from test_server import TOKEN, serving

from earmark import Gallery
from earmark.audio import read

expect.set_options(timeout=60_000)
QUIET = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"


def joined(path, sources):
    pause = np.zeros(8000, np.float32)
    samples = np.concatenate([part for source in sources for part in (read(source).samples, pause)])
    path.write_bytes(wav_bytes(int16(samples).tobytes(), 16000))
    return path


@pytest.fixture(scope="module")
def browser(demo, tmp_path_factory):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    voice = joined(tmp_path_factory.mktemp("microphone") / "John.wav", [demo / "test" / "John.opus"])
    fake = ["--use-fake-device-for-media-stream", f"--use-file-for-fake-audio-capture={voice}"]
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=[*QUIET.split(), "--disable-sync", *fake])


@pytest.fixture(scope="module")
def enrolled(demo, tmp_path_factory):
    gallery = Gallery(tmp_path_factory.mktemp("web") / "voices.db", "builtin", jobs=1)
    gallery.enroll_all(demo / "enroll")
    return gallery.path


@pytest.fixture
def gallery(enrolled, tmp_path):
    return Gallery(shutil.copy(enrolled, tmp_path), jobs=1)


@pytest.fixture
def page(browser, gallery):
    """Opened by its link. No test may cause a script error, break the content policy, or reach another site."""
    with serving(gallery) as client, browser.new_context(permissions=["microphone"]) as context:
        page, faults, requests = context.new_page(), [], []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(f"{client.base_url}#token={quote(TOKEN, safe='')}")
        expect(page.locator("#identify")).to_be_visible()
        yield page
    assert faults == []
    assert all(url.removeprefix("blob:").startswith(str(client.base_url)) for url in requests)
    assert not any("s3cret" in url.partition("#")[0] for url in requests)


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def open_view(page, name):
    """Waits for it, as the view before has buttons of the same names."""
    page.get_by_role("link", name=name).press("Enter")
    expect(page.locator(f"#{name.lower()}")).to_be_visible()


def drop(view, *paths):
    files = [[path.name, list(path.read_bytes())] for path in paths]
    view.evaluate(
        """(view, files) => {
            const dataTransfer = new DataTransfer();
            for (const [name, bytes] of files) dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
            view.dispatchEvent(new DragEvent("drop", { dataTransfer }));
        }""",
        files,
    )


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_enrol_and_identify_by_microphone_and_keyboard(page, gallery):
    gallery.remove("John")
    for key in "Tab", "Enter":
        page.keyboard.press(key)
    expect(page.locator("#enrol")).to_be_visible()
    page.keyboard.press("Tab")
    expect(page.get_by_label("Name", exact=True)).to_be_focused()
    page.keyboard.type("Jack")
    for key in "Tab", "Enter":
        page.keyboard.press(key)
    expect(page.locator("#gathered-text")).to_have_text(re.compile(r"^([4-9]|\d\d)\.\d s"))
    assert "Jack" not in [speaker.speaker for speaker in gallery.speakers()]
    page.keyboard.press("Enter")
    expect(page.locator("#enrol .status")).to_contain_text("1 recording added")
    (stored,) = gallery.recordings("Jack")
    expect(page.get_by_role("meter")).to_have_js_property("value", stored.speech_seconds)

    open_view(page, "Identify")
    button(page, "Record").press("Enter")
    expect(page.get_by_role("timer")).to_have_text(re.compile(r"0:(0[3-9]|[1-5]\d)"))
    page.keyboard.press("Enter")
    expect(page.locator("#identify .headline strong")).to_have_text("Jack")
    expect(page.locator(".candidates li")).to_have_text([re.compile("^Jack"), re.compile("."), re.compile(".")])
    expect(page.locator(".why img")).to_have_js_property("complete", True)
    assert page.locator(".why img").evaluate("image => image.naturalWidth") > 0


def test_dropped_files_and_names_stay_text(page, gallery, demo, tmp_path):
    name, notes = "<b>a/b?%" + "w" * 100, tmp_path / "<i>notes.txt"
    notes.write_text("not audio")
    page.set_viewport_size({"width": 320, "height": 640})
    open_view(page, "Enrol")
    page.get_by_label("Name", exact=True).fill(name)
    drop(page.locator("#enrol"), demo / "test" / "stranger.opus", notes)
    expect(page.locator("#enrol .good")).to_contain_text(f"1 recording added. {name} has")
    expect(page.locator("#enrol .error")).to_contain_text("<i>notes.txt: not audio")
    expect(page.locator("#roster bdi").first).to_have_text(name)
    assert [stored.path for stored in gallery.recordings(name)] == ["stranger.opus"]
    assert fits(page)
    open_view(page, "Identify")
    drop(page.locator("#identify"), notes)
    expect(page.locator("#identify .error")).to_contain_text("not audio")


def test_timeline_with_playback_on_a_phone(page, gallery, demo, tmp_path):
    meeting = joined(tmp_path / "meeting.wav", [demo / "test" / f"{who}.opus" for who in ("Cori", "stranger", "John")])
    turns = gallery.timeline(meeting)
    page.set_viewport_size({"width": 360, "height": 740})
    open_view(page, "Timeline")
    with page.expect_file_chooser() as chooser:
        button(page.locator("#timeline"), "Choose a file").press("Enter")
    chooser.value.set_files(meeting)
    expect(page.locator(".turns bdi, .turns i")).to_have_text([turn.speaker or "Unknown" for turn in turns])
    last = page.locator(".turns button").last
    last.press("Enter")
    expect(last).to_have_attribute("aria-current", "true")
    expect(page.locator("audio")).to_have_js_property("paused", False)
    assert page.locator("audio").evaluate("audio => audio.currentTime") >= turns[-1].start - 0.01
    page.locator(".lane i").first.click()
    expect(page.locator(".turns button").first).to_have_attribute("aria-current", "true")
    assert fits(page)
    with page.expect_download() as saved:
        button(page, "Save as JSON").click()
    assert [row["start"] for row in json.loads(saved.value.path().read_text())] == [turn.start for turn in turns]


def test_live_names(page):
    open_view(page, "Live")
    button(page, "Start listening").click()
    expect(page.locator("#now strong")).to_have_text("John")
    button(page, "Stop listening").click()
    expect(page.locator("#now strong")).to_have_text("Not listening")
    expect(page.locator("#live .status")).to_be_empty()


def test_managing_speakers_by_keyboard(page, gallery):
    names, dialog = page.locator("#roster bdi"), page.get_by_role("dialog")

    def act(speaker, action):
        page.locator("summary", has_text=speaker).press("Enter")
        button(page, action).first.press("Enter")

    act("John", "Rename")
    dialog.get_by_label("New name").fill("..")
    page.keyboard.press("Enter")
    expect(names).to_have_text(["..", "Cori", "LJ"])
    act("..", "Erase 1.opus")
    button(dialog, "Remove").press("Enter")
    expect(page.locator("summary").first).to_contain_text("2 recordings")
    act("LJ", "Merge")
    dialog.get_by_role("combobox").select_option("Cori")
    button(dialog, "Merge").press("Enter")
    expect(names).to_have_text(["..", "Cori"])
    act("Cori", "Remove")
    page.keyboard.press("Escape")
    act("..", "Remove")
    button(dialog, "Remove").press("Enter")
    expect(names).to_have_text(["Cori"])
    assert [(speaker.speaker, speaker.recordings) for speaker in gallery.speakers()] == [("Cori", 6)]


def test_the_token_and_the_reference(page):
    assert "token" not in page.url
    page.evaluate("sessionStorage.clear()")
    page.goto(f"{page.url}docs")
    for token in "wrong", TOKEN:
        expect(page.locator("#roster li")).to_have_count(0)
        page.get_by_label("Token", exact=True).fill(token)
        page.keyboard.press("Enter")
        expect(page.get_by_text("not accepted" if token == "wrong" else "POST /identify")).to_be_visible()
    expect(page.locator("#roster li")).to_have_count(3)
