// An ASP.NET server whose handler builds its page by joining strings, and a client of its own that
// makes as many requests as the first argument says.
using System;
using System.Linq;
using System.Net.Sockets;
using System.Runtime.CompilerServices;
using System.Text;
using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Http;
using Microsoft.Extensions.Hosting;
using Microsoft.Extensions.Logging;

static class Shop
{
    static readonly int copies = Environment.GetEnvironmentVariable("HALVE") == "Render" ? 1 : 2;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static int Render()
    {
        string page = "";
        for (int copy = 0; copy < copies; copy++)
        {
            page = "";
            for (int row = 0; row < 900; row++) page += "<tr><td>" + row + "</td></tr>";
        }
        return page.Length;
    }

    static void Main(string[] words)
    {
        var builder = WebApplication.CreateSlimBuilder();
        builder.Logging.ClearProviders();
        var app = builder.Build();
        app.Urls.Add("http://127.0.0.1:0");
        app.MapGet("/", (HttpContext context) => context.Response.WriteAsync(Render() + "."));
        app.Start();
        using var client = new TcpClient("127.0.0.1", new Uri(app.Urls.First()).Port);
        byte[] request = Encoding.ASCII.GetBytes("GET / HTTP/1.1\r\nHost: shop\r\n\r\n");
        byte[] end = Encoding.ASCII.GetBytes("\r\n0\r\n\r\n"), answer = new byte[4096];
        for (int left = int.Parse(words[0]); left > 0; left--)
        {
            client.Client.Send(request);
            for (int size = 0; !answer.AsSpan(0, size).EndsWith(end);)
                size += client.Client.Receive(answer.AsSpan(size));
        }
    }
}
