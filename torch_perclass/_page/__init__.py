"""`write_page`. Python gathers the numbers, page.html lays them out, and page.js shows them."""
