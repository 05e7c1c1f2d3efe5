from playwright.sync_api import expect

from tests.widgets.networks import MARKUP, bench_of, residual, with_markup


def test_a_report_opened_from_disk_draws_each_pass(page, tmp_path):
    bench_of(with_markup(residual())).run().report(tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("h1")).to_have_text(f"g{MARKUP}")
    page.get_by_label("Step", exact=True).select_option("fold_batchnorm")
    removed = page.locator("[data-side=after] .wb-node[data-change=removed]")
    expect(removed).to_have_attribute("data-node", f"norm{MARKUP}")
    expect(page.locator(".wb-changes")).to_contain_text(MARKUP)
    assert page.locator("img").evaluate_all("all => all.map(i => i.naturalWidth > 0)") == [True] * 4
