"""The page in real Chromium, whose fake microphone plays John."""

import json
import re
import shutil
import threading
from dataclasses import replace
from urllib.parse import quote

import numpy as np
import pytest

pytest.importorskip("playwright.sync_api", reason="needs Playwright")

from audio_kinds import int16, wav_bytes
from playwright.sync_api import expect, sync_playwright
from starlette.exceptions import HTTPException
from test_server import READ_TOKEN, TOKEN, serving
from test_server_archive import WORDS, conversation

from earmark import Gallery, Match
from earmark.audio import read
from earmark.explain import Explanation
from earmark.gallery import Finding
from earmark.server.jobs import Jobs
from earmark.timeline import Stream

expect.set_options(timeout=60_000)
QUIET = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"
# Keeps each stream that the page opens, and lets a test delay it as a slow "Allow" would.
WATCH_MICROPHONE = """
    window.streams = [];
    const getUserMedia = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
    navigator.mediaDevices.getUserMedia = async (wanted) => {
        streams.push(await getUserMedia(wanted));
        await window.allowed;
        return streams.at(-1);
    };
"""
PARTS_IN_STORAGE = """new Promise((resolve) => {
    indexedDB.open("earmark").onsuccess = ({ target }) =>
        (target.result.transaction("parts").objectStore("parts").count().onsuccess = (e) => resolve(e.target.result));
})"""
BROKEN_WORDS = """[...document.querySelectorAll("bdi")].flatMap(({ firstChild: text }) =>
    [...text.data.matchAll(/\\w+/g)].filter((word) => {
        const range = new Range();
        range.setStart(text, word.index);
        range.setEnd(text, word.index + word[0].length);
        return range.getClientRects().length > 1;
    }))"""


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
    with serving(gallery, read_token=READ_TOKEN) as client, browser.new_context(permissions=["microphone"]) as context:
        page, faults, requests = context.new_page(), [], []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
        page.on("request", lambda request: requests.append(request.url))
        page.add_init_script(WATCH_MICROPHONE)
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
    page.get_by_role("link", name=name, exact=True).press("Enter")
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


def until(page, script):
    """Playwright's own wait evaluates text in the page, which the content policy forbids."""
    for _ in range(1200):
        if page.evaluate(script):
            return
        page.wait_for_timeout(50)
    pytest.fail(f"never true: {script}")


def microphone_goes_off(page):
    until(page, "streams.length > 0 && streams.every((stream) => !stream.active)")


def record(page, view, seconds=2):
    button(page.locator(view), "Record").click()
    expect(page.get_by_role("timer")).to_have_text(re.compile(f"0:(0[{seconds}-9]|[1-5].)"))


def test_enrol_and_identify_by_microphone_and_keyboard(page, gallery):
    gallery.remove("John")
    for key in "Tab", "Tab", "Tab", "Enter":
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
    names = [turn.speaker or f"Stranger {turn.voice}" for turn in turns]
    expect(page.locator(".turns b")).to_have_text(names)
    last = page.locator(".turns li").last
    last.get_by_role("button").press("Enter")
    expect(last).to_have_attribute("aria-current", "true")
    expect(page.locator("#timeline audio")).to_have_js_property("paused", False)
    assert page.locator("#timeline audio").evaluate("audio => audio.currentTime") >= turns[-1].start - 0.01
    page.locator(".lane i").first.click()
    expect(page.locator(".turns li").first).to_have_attribute("aria-current", "true")
    assert fits(page)
    with page.expect_download() as saved:
        button(page, "JSON").click()
    assert [row["start"] for row in json.loads(saved.value.path().read_text())] == [turn.start for turn in turns]


def test_live_names_go_when_the_server_goes_silent(page, monkeypatch):
    answering, feed = threading.Event(), Stream.feed
    answering.set()
    monkeypatch.setattr(Stream, "feed", lambda *arguments: answering.wait(60) and feed(*arguments))
    open_view(page, "Live")
    button(page, "Start listening").click()
    expect(page.locator("#now strong")).to_have_text("John")
    answering.clear()
    expect(page.locator("#now strong")).to_have_text("No answer")
    answering.set()
    expect(page.locator("#now strong")).to_have_text("John")
    button(page, "Stop listening").click()
    expect(page.locator("#now p")).to_contain_text("The verdict")
    expect(page.locator("#now strong")).to_have_text("John")
    microphone_goes_off(page)
    expect(page.locator("#live .status")).to_be_empty()


def test_managing_speakers_by_keyboard(page, gallery):
    names, dialog = page.locator("#roster bdi"), page.get_by_role("dialog")

    def act(speaker, action):
        page.locator("#roster summary", has_text=speaker).press("Enter")
        button(page, action).first.press("Enter")

    act("John", "Rename")
    dialog.get_by_label("New name").fill("..")
    page.keyboard.press("Enter")
    expect(names).to_have_text(["..", "Cori", "LJ"])
    act("..", f"Erase recording {gallery.recordings('..')[0].id}, 1.opus")
    button(dialog, "Erase").press("Enter")
    expect(page.locator("#roster summary").first).to_contain_text("2 recordings")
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
    rename = page.locator("article", has_text="PATCH /speakers/{name}")
    expect(rename.locator("dl").first.locator("dt")).to_have_text(["name in the path", "to in the query"])
    expect(rename.locator("pre").first).to_contain_text(re.compile(r'curl -X PATCH ".*/speakers/Ann\?to=Anna"'))
    expect(rename.locator("summary")).to_contain_text("404, 409")


def test_the_read_only_token_gets_a_page_that_only_asks(page, demo):
    page.evaluate("token => { sessionStorage.token = token; location.hash = 'enrol'; }", READ_TOKEN)
    page.reload()
    expect(page.locator("#identify")).to_be_visible()
    expect(page.locator("#speakers")).to_be_hidden()
    expect(page.get_by_role("link", name="Enrol")).to_have_count(0)
    drop(page.locator("#identify"), demo / "test" / "John.opus")
    expect(page.locator("#identify .headline strong")).to_have_text("John")


def test_a_take_outlives_a_failed_upload_and_a_reload(page, gallery):
    takes, warnings = page.locator("#takes li"), []
    page.on("dialog", lambda dialog: warnings.append(dialog.type) or dialog.accept())
    open_view(page, "Enrol")
    page.get_by_label("Name", exact=True).fill("Jack")
    record(page, "#enrol")
    page.route("**/speakers/Jack*", lambda route: route.abort(), times=1)
    button(page, "Stop").click()
    expect(takes).to_contain_text("could not be used")
    page.reload()
    assert warnings == ["beforeunload"]
    with page.expect_download() as saved:
        button(takes, "Save").click()
    assert len(read(saved.value.path()).samples) > 16000
    button(takes, "Try again").click()
    expect(page.locator("#enrol .status")).to_contain_text("1 recording added")
    (stored,) = gallery.recordings("Jack")
    assert re.fullmatch(r"microphone \d{4}-\d\d-\d\d \d\d\.\d\d\.\d\d\.webm", stored.path)
    until(page, PARTS_IN_STORAGE + ".then((count) => count === 0)")
    expect(takes).to_have_count(0)


def test_a_meeting_is_kept_in_mid_take_and_after_its_timeline(page):
    page.on("dialog", lambda dialog: dialog.accept())
    open_view(page, "Timeline")
    record(page, "#timeline", 3)
    page.reload()
    button(page, "Try again").click()
    expect(page.locator(".turns li").first).to_be_visible()
    expect(page.locator("#takes li")).to_contain_text("keeps no copy")
    assert page.evaluate(PARTS_IN_STORAGE) > 0
    button(page.locator("#takes"), "Discard").click()
    until(page, PARTS_IN_STORAGE + ".then((count) => count === 0)")


def test_leaving_enrol_in_mid_take_stores_nothing(page, gallery):
    open_view(page, "Enrol")
    page.get_by_label("Name", exact=True).fill("Jack")
    record(page, "#enrol", 1)
    open_view(page, "Identify")
    expect(page.locator("#takes li")).to_contain_text("nothing has been enrolled")
    microphone_goes_off(page)
    assert len(gallery.speakers()) == 3


@pytest.mark.parametrize(("view", "start"), [("Live", "Start listening"), ("Timeline", "Record")])
def test_leaving_while_the_microphone_starts_turns_it_off(page, view, start):
    open_view(page, view)
    page.evaluate("() => { window.allowed = new Promise((resolve) => (window.allow = resolve)); }")
    button(page, start).click()
    until(page, "streams.length > 0")
    open_view(page, "Identify")
    page.evaluate("allow()")
    microphone_goes_off(page)


def test_files_dropped_during_an_enrolment_wait_their_turn(page, gallery, demo, monkeypatch):
    gallery.remove("John")
    released, enroll = threading.Event(), gallery.enroll_all
    monkeypatch.setattr(gallery, "enroll_all", lambda *args, **options: released.wait(60) and enroll(*args, **options))
    open_view(page, "Enrol")
    for name, file in ("Jack", demo / "test" / "John.opus"), ("Sam", demo / "test" / "stranger.opus"):
        page.get_by_label("Name", exact=True).fill(name)
        drop(page.locator("#enrol"), file)
    released.set()
    expect(page.locator("#enrol .good")).to_contain_text(["Jack has", "Sam has"])
    assert [row.path for name in ("Jack", "Sam") for row in gallery.recordings(name)] == ["John.opus", "stranger.opus"]


def test_a_dropped_folder_is_called_a_folder(page, demo):
    box, tools = page.locator("#identify .source").bounding_box(), page.context.new_cdp_session(page)
    data = {"items": [], "files": [str(demo / "enroll")], "dragOperationsMask": 1}
    for kind in "dragEnter", "dragOver", "drop":
        tools.send("Input.dispatchDragEvent", {"type": kind, "x": box["x"] + 9, "y": box["y"] + 9, "data": data})
    expect(page.locator("#identify .error")).to_contain_text("enroll is a folder")


def test_the_list_of_speakers_leads_to_no_mistakes(page, gallery, demo, monkeypatch):
    gallery.enroll("Sam", demo / "test" / "stranger.opus")
    (only,) = gallery.recordings("Sam")
    monkeypatch.setattr(gallery, "check", lambda: [Finding("mislabelled", "Sam", "a stray", only.id)])
    open_view(page, "Enrol")
    name, dialog = page.get_by_label("Name", exact=True), page.get_by_role("dialog")
    name.fill("LJ")
    page.locator("#roster summary", has_text="LJ").click()
    button(page, "Merge").click()
    button(dialog, "Merge").click()
    expect(dialog.get_by_role("combobox")).to_have_value("")
    dialog.get_by_role("combobox").select_option("Cori")
    button(dialog, "Merge").click()
    expect(name).to_have_value("Cori")

    button(page, "Check").click()
    expect(page.locator("#findings p")).to_have_text("A stray.")
    page.locator("#roster summary", has_text="Sam").click()
    expect(page.locator("details[open] .stored")).to_contain_text(f"Recording {only.id}")
    expect(page.locator("#findings p")).to_have_text("A stray.")
    page.get_by_role("button", name="Erase recording").click()
    expect(dialog).to_contain_text("so Sam is removed too")
    button(dialog, "Erase").click()
    expect(page.locator("#roster bdi")).to_have_text(["Cori", "John"])
    expect(page.locator("#findings")).to_be_empty()


def test_a_stored_passage_shows_its_times_and_date(page):
    row = {"id": 19, "speaker": "LJ", "path": "call.wav", "speech_seconds": 4, "start": 0, "end": 75}
    rows = [row | {"added": "2027-06-15T12:00:00+00:00"}, row | {"added": None, "start": None, "end": None}]
    page.route("**/speakers/LJ*", lambda route: route.fulfill(json=rows))
    page.locator("#roster summary", has_text="LJ").click()
    passage = re.compile(r"^Recording 19 · 4.0 s · 0:00 to 1:15 · added 2027-06-1\d \d\d:\d\d$")
    expect(page.locator("details[open] .stored small")).to_have_text([passage, "Recording 19 · 4.0 s"])


def test_answers_in_words_on_a_phone(page, gallery, demo, monkeypatch):
    john, name = demo / "test" / "John.opus", "Maximiliane Featherstonehaugh"
    gallery.rename("John", name)
    match, match_json, explanation_json = gallery.identify(john), Match.as_json, Explanation.as_json
    monkeypatch.setattr(Match, "as_json", lambda self: match_json(self) | {"note": "a remark"})
    monkeypatch.setattr(Explanation, "as_json", lambda self: explanation_json(self) | {"summary": "In plain words."})
    page.set_viewport_size({"width": 390, "height": 800})
    for probability, words in (0.04, "A stranger"), (0.87, f"Not sure; probably {name}"):
        answer = replace(match, speaker=None, probability=probability)
        monkeypatch.setattr(gallery, "identify", lambda *_, answer=answer, **__: answer)
        drop(page.locator("#identify"), john)
        expect(page.locator("#identify .headline strong")).to_have_text(words)
    expect(page.locator("#identify .note")).to_have_text("a remark")
    expect(page.locator(".why p").first).to_have_text("In plain words.")
    assert 300 < page.locator(".why img").bounding_box()["width"] < 390
    assert page.evaluate(BROKEN_WORDS) == []
    assert fits(page)


def test_the_whole_job_from_an_empty_gallery(page, gallery, demo, tmp_path, monkeypatch):
    for name in "Cori", "John", "LJ":
        gallery.remove(name)
    meeting = conversation(demo, tmp_path / "<b>.wav", {"Cori": "enroll/Cori/1.opus", "John": "enroll/John/1.opus"})
    released, discover = threading.Event(), gallery.discover
    monkeypatch.setattr(gallery, "discover", lambda *args, **options: released.wait(60) and discover(*args, **options))
    page.set_viewport_size({"width": 390, "height": 800})
    page.reload()
    view, dialog = page.locator("#recordings"), page.get_by_role("dialog")
    expect(view.get_by_text("Start here")).to_be_visible()
    expect(view.get_by_text("a copy of each recording's sound")).to_be_visible()
    view.locator("[type=file]").set_input_files([meeting, meeting.with_suffix(".vtt"), demo / "test" / "stranger.opus"])
    expect(page.locator("#jobs small")).to_contain_text(["Finding who speaks", "Waiting its turn"])
    page.reload()
    button(page, "Cancel stranger.opus").click()
    expect(page.locator("#jobs small").last).to_have_text("Cancelled")
    released.set()

    button(view, "Hear Speaker 1").click()
    until(page, "document.querySelector('#sample').currentTime > 0")
    page.get_by_label("Name for Speaker 1", exact=True).fill("Cori")
    page.keyboard.press("Enter")
    expect(page.locator("#voices b")).to_have_text(["Speaker 2"])
    page.get_by_label("Name for Speaker 2", exact=True).fill("cori")
    page.keyboard.press("Enter")
    expect(dialog).to_contain_text("Is Speaker 2 the same person as Cori?")
    button(dialog, "Merge").click()
    expect(page.locator("#roster bdi")).to_have_text(["Cori"])
    assert fits(page)

    view.get_by_role("link", name="<b>.wav").click()
    turn = page.locator("#recording .turns li", has_text=WORDS["John"])
    turn.get_by_role("button", name="Change the speaker").click()
    dialog.get_by_label("Who is it?").fill("John")
    dialog.get_by_label("All that this voice").check()
    button(dialog, "Move").click()
    expect(turn.locator("b")).to_have_text("John")
    for text, expected in ("Text", "] John: Grüße"), ("Subtitles (SRT)", "\nJohn: Grüße"), ("CSV", ",'=1+1 is"):
        with page.expect_download() as saved:
            button(page, text).click()
        assert expected in saved.value.path().read_text("utf-8")
    assert fits(page)

    open_view(page, "Search")
    page.get_by_label("Person").select_option("John")
    expect(page.locator("#search .turns p")).to_have_text([WORDS["John"]])
    page.locator("#search .turns a").first.click()
    expect(turn).to_have_attribute("aria-current", "true")
    button(page, "Erase this recording").click()
    button(dialog, "Erase").click()
    expect(view.get_by_text("Start here")).to_be_visible()
    assert gallery.archive.recordings() == []


def test_with_nobody_enrolled_voices_are_numbered_and_a_passage_can_be_enrolled(page, gallery, demo, tmp_path):
    for name in "Cori", "John", "LJ":
        gallery.remove(name)
    meeting = conversation(demo, tmp_path / "meeting.wav", {"Cori": "enroll/Cori/1.opus", "John": "enroll/John/1.opus"})
    open_view(page, "Timeline")
    page.locator("#timeline [type=file]").set_input_files([meeting, meeting.with_suffix(".vtt")])
    expect(page.locator(".turns b")).to_have_text(["Voice 1", "Voice 2"])
    expect(page.locator(".turns p")).to_have_text(list(WORDS.values()))
    expect(page.locator("#timeline .status")).not_to_contain_text("`")

    open_view(page, "Enrol")
    page.get_by_label("Name", exact=True).fill("Cori")
    page.locator("#enrol [type=file]").set_input_files(meeting)
    button(page, "Choose a passage").click()
    page.get_by_role("dialog").get_by_label("To", exact=True).fill("0:05")
    page.keyboard.press("Enter")
    expect(page.locator("#enrol .good")).to_contain_text("1 recording added")
    assert [(stored.start, stored.end) for stored in gallery.recordings("Cori")] == [(0, 5)]


def test_overlap_and_strangers_in_a_timeline_and_live(page, demo):
    turns = [(0, 4, "John", 1), (3, 6, None, 2), (5.9, 8, None, 3)]
    rows = [dict(zip(("start", "end", "speaker", "voice"), turn, strict=True), probability=0.1) for turn in turns]
    page.route("**/timeline?*", lambda route: route.fulfill(json=rows))
    update = {"time": 1, "speaking": True, "speaker": None, "probability": 0.01, "voice": 2}
    page.route_web_socket(
        "**/listen*",
        lambda line: line.on_message(lambda sent: line.send(json.dumps(update)) if sent != "end" else None),
    )
    page.reload()
    open_view(page, "Timeline")
    drop(page.locator("#timeline"), demo / "test" / "John.opus")
    expect(page.locator(".turns b")).to_have_text(["John", "Stranger 2", "Stranger 3"])
    expect(page.locator(".turns .tag")).to_have_text(["unsure", "overlaps Stranger 2", "overlaps John"])
    open_view(page, "Live")
    button(page, "Start listening").click()
    expect(page.locator("#now strong")).to_have_text("Stranger 2")


def test_each_finding_offers_its_remedy(page, gallery, monkeypatch):
    first, second, third = (stored.id for stored in gallery.recordings("LJ"))
    kinds = {"mixed": first, "empty": second, "mislabelled": third}
    monkeypatch.setattr(gallery, "check", lambda: [Finding(kind, "LJ", kind, n, "Cori") for kind, n in kinds.items()])
    button(page, "Check").click()
    findings, dialog = page.locator(".finding"), page.get_by_role("dialog")
    expect(findings.locator("b")).to_have_text(["Several voices", "No speech", "Perhaps someone else"])
    for finding, action in (findings.last, "Move"), (findings.first, "Erase"):
        button(finding, f"{action} it").click()
        button(dialog, action).click()
        expect(page.locator("#speakers .outcome")).to_contain_text(f"{action}d recording")
    expect(findings.locator("b")).to_have_text(["No speech"])
    assert [stored.id for stored in gallery.recordings("LJ")] == [second]
    assert third in [stored.id for stored in gallery.recordings("Cori")]


def test_a_take_waits_for_room_and_is_kept_until_the_archive_has_it(page, gallery, monkeypatch, tmp_path):
    full, require_room = threading.Event(), Jobs.require_room

    def unless_full(jobs, size):
        if full.is_set():
            raise HTTPException(503, "full")
        require_room(jobs, size)

    monkeypatch.setattr(Jobs, "require_room", unless_full)
    full.set()
    (large := tmp_path / "large.wav").write_bytes(bytes(20_000_000))  # It is refused long before it has all been sent.
    open_view(page, "Recordings")
    page.locator("#recordings [type=file]").set_input_files(large)
    expect(page.locator("#jobs")).to_contain_text("Waiting for room")
    button(page, "Cancel large.wav").click()
    record(page, "#recordings", 3)
    button(page, "Stop").click()
    expect(page.locator("#jobs")).to_contain_text("Waiting for room")
    assert page.evaluate(PARTS_IN_STORAGE) > 0
    full.clear()
    expect(page.locator("#archived a")).to_contain_text(["microphone"])
    until(page, PARTS_IN_STORAGE + ".then((count) => count === 0)")
    assert len(gallery.archive.recordings()) == 1
