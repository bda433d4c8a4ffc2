"""The page's steps for a slide, in a real browser, on an emulated stage."""

import threading

from playwright.sync_api import expect

from devices import device
from pages import chromium


def test_the_page_offers_only_true_states_and_possible_steps(emulate):
    rig = emulate("28byj")
    rig.open(confirm_direction=False).close()
    rig.edit("[limits]", "[web]\nenabled = true\nport = 0\n[limits]")
    expect.set_options(timeout=90_000)
    with device(rig.path) as service, chromium() as browser:
        page = browser.new_page()
        page.goto(service.page_address)
        slide, offered = page.locator("#slide"), page.locator("[data-step]:visible:enabled")

        def press(name):
            page.get_by_role("button", name=name, exact=True).click()

        expect(offered).to_have_text(["Move Z a little"])
        press("Move Z a little")
        press("It came closer")
        expect(page.get_by_role("alert")).to_contain_text("Z runs the wrong way")
        press("Move Z a little")
        press("It went away")
        expect(offered).to_have_text(["Retract", "Confirm focus", "Extend limits"])
        expect(page.locator("[data-step=home]")).to_be_hidden()

        # The motor sticks on its first step, until the stop has been asked for.
        drive, stuck, freed = rig.header.on_move, threading.Event(), threading.Event()
        rig.header.on_move = lambda place_um: (drive(place_um), stuck.set(), freed.wait(90))
        press("Retract")
        assert stuck.wait(90)
        expect(slide).to_contain_text("Moving")
        with page.expect_response("**/api/cancel"):
            press("Stop")
        freed.set()
        expect(slide).to_contain_text("Not confirmed")
        assert rig.motors_um.z_um > -100

        press("Retract")
        expect(slide).to_contain_text("Retracted")
        expect(offered).to_have_text(["Retract", "Load"])
        press("Load")
        press("Confirm focus")
        expect(slide).to_contain_text("Confirmed: scans start")
